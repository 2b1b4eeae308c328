//! Whether each agent would start.

use host_catalog::Catalog;
use host_core::{Fault, Place, Subject, ToolName};
use host_harness::{Config, Harness, Selection, Shortfall, Skills};

use super::Findings;

pub(super) fn examine(harness: &Harness, catalog: &Catalog, findings: &mut Findings) {
    let config = harness.config();
    // A set-up with no agent of its own is whole without a model: it can serve `host call`.
    if config.settings.agents.is_empty() && !config.source.sets(&["models"]) {
        findings.notes.keep(harness.model_settings("default"));
    } else if config.settings.agents.is_empty() && !config.source.sets(&["models", "default"]) {
        findings.faults.keep(
            harness
                .model_settings("default")
                .map_err(|fault| fault.at(config.source.place(&["models"]))),
        );
    }
    examine_tool_settings(config, catalog, findings);
    let guarded = &config.settings.approvals.second_person;
    require_tools(guarded, config.source.place(&["approvals", "second_person"]), catalog, findings);
    examine_skills(config, catalog, findings);
    for (name, file, settings) in config.graphs() {
        let place = |key| config.source.place(&["graphs", name, key]);
        let faults = harness.check_nested(&Subject::Graph(file), catalog).0.into_iter();
        faults.for_each(|fault| {
            findings.faults.push(if fault.place.is_some() {
                fault
            } else {
                fault.at(place("file"))
            })
        });
        require_tools(&settings.auto_approve, place("auto_approve"), catalog, findings);
    }
    for (name, agent) in &config.settings.agents {
        let place = |key| config.source.place(&["agents", name, key]);
        findings.faults.extend(harness.check_nested(&Subject::Agent(name.clone()), catalog));
        for index in agent.indexes.iter().flatten() {
            findings
                .faults
                .keep(harness.index_settings(index).map_err(|fault| fault.at(place("indexes"))));
        }
        // A model whose own table is faulty has been reported already.
        let model = agent.model.as_deref().unwrap_or("default");
        if config.settings.models.contains_key(model) || !config.source.sets(&["models", model]) {
            let ladder = harness.ladder(agent.model.as_deref(), agent.difficulty);
            findings.faults.keep(ladder.map_err(|fault| fault.at(place("model"))));
        }
        for (key, selection) in
            [("tools", agent.tools.as_ref()), ("auto_approve", Some(&agent.auto_approve))]
        {
            for shortfall in selection.iter().flat_map(|selection| selection.shortfalls(catalog)) {
                match shortfall {
                    Shortfall::Unknown(fault) => findings.faults.push(fault.at(place(key))),
                    // `--dir` may turn it on when the agent runs.
                    Shortfall::Off(fault) if key == "tools" => {
                        findings.notes.push(fault.at(place(key)))
                    }
                    Shortfall::Off(_) | Shortfall::Broken(_) => {}
                }
            }
        }
    }
}

fn examine_tool_settings(config: &Config, catalog: &Catalog, findings: &mut Findings) {
    let find = |name: &ToolName| catalog.tools().find(|tool| tool.spec.name == *name);
    for (name, settings) in config.settings.tools.iter() {
        let place = |key| config.source.place(&["tools", name.as_str(), key]);
        require_tool(name.as_str(), place(""), catalog, findings);
        if let Some(fallback) = &settings.fallback {
            require_tool(fallback.as_str(), place("fallback"), catalog, findings);
        }
        if let Some(tool) = find(name) {
            findings
                .faults
                .keep(config.check_tool(&tool, settings.fallback.as_ref().and_then(find).as_ref()));
        }
    }
}

fn examine_skills(config: &Config, catalog: &Catalog, findings: &mut Findings) {
    let Skills { skills, faults } = Skills::scan(&config.skill_dir());
    findings.faults.extend(faults);
    if config.settings.skill_dir.is_some() {
        let folder = host_core::disk::folder("the skills' folder", &config.skill_dir());
        findings.faults.keep(folder.map_err(|fault| fault.at(config.source.place(&["skill_dir"]))));
    }
    for skill in &skills {
        let place = Place { file: skill.file.clone(), line: None };
        skill.tools.iter().for_each(|tool| require_tool(tool, place.clone(), catalog, findings));
        for path in skill.missing_files() {
            let message =
                format!("skill `{}` refers to {path}, which is not in its folder", skill.name);
            findings
                .faults
                .push(Fault::new(message, "add the file, or correct the link").at(place.clone()));
        }
    }
}

fn require_tool(name: &str, place: Place, catalog: &Catalog, findings: &mut Findings) {
    require_tools(&Selection::one(name), place, catalog, findings);
}

fn require_tools(selection: &Selection, place: Place, catalog: &Catalog, findings: &mut Findings) {
    for shortfall in selection.shortfalls(catalog) {
        if let Shortfall::Unknown(fault) = shortfall {
            findings.faults.push(fault.at(place.clone()));
        }
    }
}
