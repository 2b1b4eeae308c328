//! Checks what a component says of its tools, and joins it with what the manifest says.

use std::collections::BTreeMap;
use std::sync::Arc;

use host_core::{Effect, Fault, Faults, Schema, ToolName, ToolSpec, text};
use host_sandbox::{ExportedTool, LeftOut};

use crate::Package;
use crate::manifest::ToolNotes;

#[derive(Clone, Debug)]
pub struct CheckedTool {
    /// With the effect that the tool has under its plugin's grants.
    pub spec: Arc<ToolSpec>,
    /// The effect that it would have with every need granted.
    pub declared_effect: Effect,
    /// Its name inside the component.
    pub export: Arc<str>,
}

pub(crate) fn check(
    package: &Package,
    exported: Vec<ExportedTool>,
    left_out: &[LeftOut],
) -> Result<Vec<CheckedTool>, Faults> {
    let mut faults = Faults::default();
    let mut notes: BTreeMap<_, _> = package
        .manifest
        .tools
        .iter()
        .map(|(name, notes)| (text::underscored(name), (name, notes)))
        .collect();
    let functions: Vec<_> = exported.iter().map(|tool| Arc::clone(&tool.name)).collect();
    let mut tools = BTreeMap::new();
    for tool in exported {
        let notes = notes.remove(&text::underscored(&tool.name)).map(|(_, notes)| notes.clone());
        let checked = check_one(package, tool, notes.unwrap_or_default());
        if let Some(tool) = faults.keep(checked)
            && let Some(twin) = tools.insert(tool.spec.name.clone(), tool)
        {
            faults
                .push(authors_fault(package, format!("two tools are named `{}`", twin.spec.name)));
        }
    }
    for (name, _) in notes
        .into_values()
        .filter(|(name, _)| !left_out.iter().any(|left_out| left_out.function == **name))
    {
        let advice = text::suggest(name, functions.iter().map(|function| &**function));
        let fault = Fault::new(format!("the component has no tool `{name}`"), advice);
        faults.push(fault.at(package.source.place(&["tools", name])));
    }
    if functions.is_empty() {
        let fix = "export the contract's `tools` interface, or plain functions; a command-line program is no plugin";
        let fault = Fault::new(format!("`{}` exports no tool", package.manifest.name), fix);
        faults.push(fault.at(package.source.place(&["component"])));
    }
    faults.or(tools.into_values().collect())
}

fn check_one(
    package: &Package,
    mut tool: ExportedTool,
    notes: ToolNotes,
) -> Result<CheckedTool, Fault> {
    let name =
        format!("{}_{}", package.manifest.name, text::underscored(&tool.name)).parse::<ToolName>();
    let name = name.map_err(|error| authors_fault(package, error.to_string()))?;
    if tool.input_schema["type"] != "object" {
        return Err(authors_fault(
            package,
            format!("the input schema of `{name}` is not of type `object`"),
        ));
    }
    for (parameter, description) in notes.parameters {
        let schema = tool
            .input_schema
            .get_mut("properties")
            .and_then(|all| all.get_mut(text::underscored(&parameter)));
        let Some(schema) = schema.and_then(|schema| schema.as_object_mut()) else {
            let fault = Fault::new(
                format!("`{name}` has no parameter `{parameter}`"),
                "correct or remove its description",
            );
            return Err(fault.at(package.source.place(&[
                "tools",
                &tool.name,
                "parameters",
                &parameter,
            ])));
        };
        schema.insert("description".to_owned(), description.into());
    }
    let schema = |side: &str, schema| {
        Schema::new(schema).map_err(|error| {
            authors_fault(package, format!("the {side} schema of `{name}` is {error}"))
        })
    };
    // Where the two disagree, the more careful one holds.
    let declared_effect = notes.effect.max(tool.effect).unwrap_or(Effect::Once);
    let spec = ToolSpec {
        description: notes.description.or(tool.description).unwrap_or_default(),
        effect: declared_effect,
        input_schema: schema("input", tool.input_schema)?,
        output_schema: schema("output", tool.output_schema)?,
        name,
    };
    Ok(CheckedTool { spec: Arc::new(spec), declared_effect, export: tool.name })
}

fn authors_fault(package: &Package, message: String) -> Fault {
    Fault::new(message, "report this to the plugin's author")
        .at(package.source.place(&["component"]))
}
