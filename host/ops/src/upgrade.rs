//! What differs between two versions of a plugin.

use std::collections::BTreeMap;

use host_catalog::{CheckedTool, Entry};

/// A line for each change of tools, effects or needs.
pub(crate) fn changes(old: &Entry, new: &Entry) -> Vec<String> {
    let tools = |entry: &Entry| {
        entry.tools.iter().map(|tool| (tool.spec.name.to_string(), tool.clone())).collect()
    };
    let changed_tool = |old: &CheckedTool, new: &CheckedTool| {
        let effect = format!("its effect, from {} to {}", old.declared_effect, new.declared_effect);
        let parts = [
            (old.declared_effect != new.declared_effect, effect.as_str()),
            (old.spec.description != new.spec.description, "its description"),
            (old.spec.input_schema != new.spec.input_schema, "its parameters"),
            (old.spec.output_schema != new.spec.output_schema, "its output"),
        ];
        host_core::text::list(
            parts.into_iter().filter_map(|(differs, part)| differs.then_some(part)),
        )
    };
    let changed_need = |old: &String, new: &String| {
        if old == new { String::new() } else { format!("from {old} to {new}") }
    };
    let mut lines = compare(
        "tool",
        tools(old),
        tools(new),
        |tool| tool.declared_effect.to_string(),
        changed_tool,
    );
    lines.extend(compare("need", needs(old), needs(new), String::clone, changed_need));
    lines
}

fn needs(entry: &Entry) -> BTreeMap<String, String> {
    let words = |slot: &host_sandbox::Slot| {
        format!("{}{}", slot.need, if slot.optional { ", optional" } else { "" })
    };
    entry.capabilities.slots().iter().map(|slot| (slot.name.clone(), words(slot))).collect()
}

/// `difference` is empty for two that are alike.
fn compare<T>(
    noun: &str,
    mut old: BTreeMap<String, T>,
    new: BTreeMap<String, T>,
    summary: impl Fn(&T) -> String,
    difference: impl Fn(&T, &T) -> String,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, item) in new {
        match old.remove(&name).map(|old| difference(&old, &item)) {
            None => lines.push(format!("+ {noun} {name}: {}", summary(&item))),
            Some(difference) if !difference.is_empty() => {
                lines.push(format!("~ {noun} {name}: {difference}"))
            }
            Some(_) => {}
        }
    }
    lines.extend(old.into_keys().map(|name| format!("- {noun} {name}")));
    lines
}
