//! Plugins, tools and doctor's report.

use std::path::Path;
use std::sync::Arc;

use host_core::{HOST, ToolSpec, text};
use host_ops::PluginReport;
use host_ops::bundle::Index;
use host_ops::doctor::Report;
use host_ops::install::Proposal;
use host_sandbox::Slot;

use super::{glimpse, table};
use host_core::text::one_line;

pub(crate) fn tools(specs: &[Arc<ToolSpec>]) -> String {
    let row = |spec: &Arc<ToolSpec>| {
        let schema = spec.input_schema.value();
        let is_required = |name: &String| {
            schema["required"].as_array().is_some_and(|names| names.iter().any(|n| n == name))
        };
        let names =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let parameters = names
            .map(|name| format!("{}{}", one_line(name), if is_required(name) { "" } else { "?" }));
        format!(
            "{}({})  [{}]\n    {}",
            spec.name,
            text::list(parameters),
            spec.effect,
            glimpse(&spec.description, 200)
        )
    };
    specs.iter().map(|spec| row(spec).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

pub(crate) fn doctor(report: &Report) -> String {
    let mut lines = Vec::new();
    if let (Some(plugins), Some(state)) = (&report.plugin_dir, &report.state_dir) {
        let config = report
            .config
            .as_ref()
            .map_or(format!("none; `{HOST} init` writes one"), |path| path.display().to_string());
        lines.push(format!("Config   {config}\nState    {}", state.display()));
        lines.extend(report.storage.iter().map(|line| format!("  {line}")));
        lines.push(format!("Plugins  {}", plugins.display()));
    }
    for plugin in &report.plugins {
        let tools = (!plugin.tools.is_empty()).then(|| text::count(plugin.tools.len(), "tool"));
        let facts = [
            plugin.manifest.is_none().then(|| "built in".to_owned()),
            Some(plugin.standing.to_owned()),
            tools,
            resources(plugin),
            signed(plugin),
        ];
        lines.push(format!("  {}: {}", title(plugin), text::list(facts.into_iter().flatten())));
        let details = needs(&plugin.needs)
            .into_iter()
            .chain(plugin.also_given.iter().chain(&plugin.checks).map(|line| one_line(line)));
        lines.extend(details.map(|line| format!("    {line}")));
    }
    lines.extend((!report.models.is_empty()).then(|| "Models".to_owned()));
    for model in &report.models {
        let window = model
            .context_window
            .map(|tokens| format!(", with a window of {tokens} tokens"))
            .unwrap_or_default();
        lines.push(format!(
            "  {}: {} at {}: {}{window}",
            model.name, model.model, model.base_url, model.status
        ));
        lines.extend(model.certificate.iter().map(|line| format!("    {line}")));
    }
    lines.extend((!report.certificates.is_empty()).then(|| "Certificates".to_owned()));
    lines.extend(report.certificates.iter().map(|line| format!("  {line}")));
    let (notes, faults) = (&report.findings.notes.0, &report.findings.faults.0);
    lines.extend(notes.iter().map(|note| format!("\nnote: {note}")));
    lines.extend(faults.iter().map(|fault| format!("\nfault: {fault}")));
    lines.push(if faults.is_empty() {
        "\nNo faults.".to_owned()
    } else {
        format!("\n{}.", text::count(faults.len(), "fault"))
    });
    lines.join("\n").trim_start().to_owned()
}

/// All that an operator should see before trusting a plugin.
pub(crate) fn plugin_in_full(plugin: &PluginReport) -> String {
    let indented = |lines: Vec<String>| lines.into_iter().map(|line| format!("    {line}"));
    let mut lines = vec![
        format!("{}  {}", title(plugin), glimpse(&plugin.description, 200)).trim_end().to_owned(),
    ];
    lines.extend(plugin.sha256.map(|sha256| format!("  sha256 {sha256}")));
    lines.push(format!(
        "  It is {}.",
        signed(plugin).as_deref().unwrap_or("not signed by a key that the config names")
    ));
    lines.extend(resources(plugin).map(|files| format!("  It has {files}.")));
    lines.push(format!("  Each call gets {} and {}.", plugin.memory, plugin.timeout));
    lines.push(
        if plugin.needs.is_empty() { "  It can reach nothing." } else { "  It can reach only:" }
            .to_owned(),
    );
    for (line, slot) in indented(needs(&plugin.needs)).zip(&plugin.needs) {
        lines.push(line);
        lines.extend(slot.why.as_ref().map(|why| format!("      why: {}", glimpse(why, 200))));
    }
    lines.extend(indented(plugin.also_given.iter().map(|line| one_line(line)).collect()));
    lines.push("  Tools:".to_owned());
    let tools = plugin
        .tools
        .iter()
        .map(|tool| [tool.name.to_string(), tool.effect.to_string(), one_line(&tool.description)]);
    lines.extend(indented(table(tools)));
    lines.join("\n")
}

pub(crate) fn plugins(plugins: &[PluginReport]) -> String {
    let rows = plugins.iter().map(|plugin| {
        let origin =
            if plugin.manifest.is_none() { Some("built in".to_owned()) } else { signed(plugin) };
        [
            title(plugin),
            plugin.standing.to_owned(),
            origin.unwrap_or("unsigned".to_owned()),
            glimpse(&plugin.description, 80),
        ]
    });
    table(rows).join("\n")
}

/// A plugin about to be added: what it is, what changes, and what it still lacks.
pub(crate) fn proposal(proposal: &Proposal, config: &Path) -> String {
    let mut lines = vec![plugin_in_full(&proposal.candidate.report)];
    if let Some(upgrade) = &proposal.upgrade {
        let from =
            upgrade.from.as_ref().map_or("the installed version".to_owned(), ToString::to_string);
        let changed =
            if upgrade.changes.is_empty() { " no tool, effect or need changes." } else { "" };
        lines.push(format!("Since {from}:{changed}"));
        lines.extend(upgrade.changes.iter().map(|change| format!("  {}", one_line(change))));
    }
    lines.extend(
        proposal
            .is_downgrade()
            .then(|| "warning: this is older than the version that is installed".to_owned()),
    );
    lines.extend(proposal.warnings.0.iter().map(|fault| format!("warning: {fault}")));
    lines.extend(proposal.missing_grants.iter().map(|toml| {
        format!("It needs grants. Fill these in, and add them to {}:\n\n{toml}\n", config.display())
    }));
    lines.join("\n")
}

pub(crate) fn checked(checked: &[host_author::Checked]) -> String {
    let mut lines = Vec::new();
    for host_author::Checked { name, problems, printed } in checked {
        lines.push(format!("{}  {name}", if problems.is_empty() { "ok    " } else { "FAILED" }));
        lines.extend(
            problems
                .iter()
                .flat_map(|problem| problem.lines())
                .map(|line| format!("        {line}")),
        );
        lines.extend(
            printed
                .lines()
                .take(50)
                .map(|line| format!("        printed: {}", text::clip(line, 500))),
        );
    }
    let failed = checked.iter().filter(|checked| !checked.problems.is_empty()).count();
    lines.push(format!("{} passed, {failed} failed", checked.len() - failed));
    lines.join("\n")
}

pub(crate) fn bundle(index: &Index) -> String {
    let section = |heading: &str, items: &[String]| {
        let items: String = items.iter().map(|item| format!("\n  {}", one_line(item))).collect();
        format!("{heading}:{}", if items.is_empty() { " none" } else { &items })
    };
    let releases: Vec<_> = index.releases.iter().map(ToString::to_string).collect();
    let releases = (!releases.is_empty())
        .then(|| section("Releases, whose versions of plugins are trusted too", &releases));
    let sections = [
        Some(section("Plugins", &index.plugins)),
        releases,
        Some(section("The site must supply", &index.supply)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn signed(plugin: &PluginReport) -> Option<String> {
    plugin.signer.as_ref().map(|signer| format!("signed by {signer}"))
}

fn resources(plugin: &PluginReport) -> Option<String> {
    (plugin.resource_files > 0).then(|| text::count(plugin.resource_files, "resource file"))
}

fn title(plugin: &PluginReport) -> String {
    [Some(one_line(&plugin.name)), plugin.version.clone()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

fn needs(slots: &[Slot]) -> Vec<String> {
    table(slots.iter().map(|slot| {
        let need = format!(
            "{}: {}",
            if slot.optional { "optional" } else { "needs" },
            one_line(&slot.need)
        );
        [
            slot.name.clone(),
            need,
            format!(
                "granted: {}",
                one_line(slot.grant.as_deref().unwrap_or(if slot.is_offered {
                    "something that has a fault"
                } else {
                    "nothing"
                }))
            ),
        ]
    }))
}
