//! Whether each agent would start.

use host_catalog::Catalog;
use host_harness::{Harness, Shortfall};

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
    for (name, agent) in &config.settings.agents {
        let place = |key| config.source.place(&["agents", name, key]);
        // A model whose own table is faulty has been reported already.
        if !config.source.sets(&["models", agent.model_name()]) {
            findings.faults.keep(
                harness
                    .model_settings(agent.model_name())
                    .map_err(|fault| fault.at(place("model"))),
            );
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
