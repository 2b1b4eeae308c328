//! Checks everything that a run depends on, with the code that a run uses, and reports all faults
//! at once.

mod agents;
mod models;

use std::path::PathBuf;

use host_catalog::{Catalog, Purpose};
use host_core::{Fault, Faults, text};
use host_harness::{Found, Harness};
use serde::Serialize;

pub use self::models::ModelReport;
use crate::PluginReport;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub config: Option<PathBuf>,
    pub plugin_dir: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub plugins: Vec<PluginReport>,
    pub models: Vec<ModelReport>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// What would stop or break a run.
    pub faults: Faults,
    /// What is worth knowing, and would not.
    pub notes: Faults,
}

/// `found` is what [`host_harness::Config::find`] gave.
pub async fn examine(found: Result<Found, Faults>) -> Report {
    let mut report = Report::default();
    let Some(found) = report.findings.faults.keep(found) else {
        return report;
    };
    report.config = found.config.path().map(ToOwned::to_owned);
    // Nothing that a stranger's config names is opened or contacted.
    if let Some(fault) = found.strangers_fault() {
        report.findings.faults = Faults::from(fault).and(found.faults);
        return report;
    }
    report.findings.faults = found.faults;
    report.plugin_dir = Some(found.config.plugin_dir());
    report.state_dir = Some(found.config.state_dir());

    let harness = Harness::new(found.config);
    let (catalog, models) =
        tokio::join!(harness.catalog(Purpose::Check, None, |_| true), models::examine(&harness));
    let findings = &mut report.findings;
    if let Some(catalog) = findings.faults.keep(catalog) {
        report.plugins = catalog.entries.iter().map(PluginReport::from).collect();
        examine_plugins(&catalog, findings);
        agents::examine(&harness, &catalog, findings);
    }
    for (model, of_model) in models {
        report.models.push(model);
        findings.faults.extend(of_model.faults);
        findings.notes.extend(of_model.notes);
    }
    examine_storage(&harness, findings).await;
    report
}

fn examine_plugins(catalog: &Catalog, findings: &mut Findings) {
    findings.faults.extend(catalog.all_faults());
    for entry in &catalog.entries {
        for left_out in &entry.left_out {
            let message = format!(
                "`{}` of `{}` is not a tool: {}",
                left_out.function, entry.name, left_out.reason
            );
            findings.notes.push(Fault::new(
                message,
                "the plugin's author can export a function of plain values",
            ));
        }
    }
}

async fn examine_storage(harness: &Harness, findings: &mut Findings) {
    if let Ok(sandbox) = harness.sandbox().await {
        findings.faults.keep(sandbox.check_cache());
    }
    let usable = async {
        let store = harness.store().await?;
        // Claiming a session and giving it up again writes, and leaves nothing behind.
        drop(store.claim(&host_core::SessionId::random()).await?);
        store.flush().await
    };
    if let Err(error) = usable.await {
        let fix = "make `state_dir` a folder that this user can write, on a disk with room";
        let place = harness.config().path().map(|_| harness.config().source.place(&["state_dir"]));
        findings.faults.push(Fault::new(text::with_causes(&error), fix).at(place));
    }
}
