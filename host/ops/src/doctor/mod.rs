//! Checks everything that a run depends on, with the code that a run uses, and reports all faults
//! at once. It contacts only what the config names.

mod agents;
mod indexes;
mod models;
mod storage;

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures::future::join_all;
use host_catalog::{Catalog, Purpose};
use host_core::{Fault, Faults, Finding, Place};
use host_harness::{Config, Found, Harness};
use host_net::certificates;
pub use host_sandbox::Contact;
use serde::Serialize;

pub use self::models::ModelReport;
use crate::PluginReport;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub config: Option<PathBuf>,
    pub plugin_dir: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    /// What was found of the store, its disk and the indexes.
    pub storage: Vec<String>,
    pub plugins: Vec<PluginReport>,
    pub models: Vec<ModelReport>,
    /// What was found of each CA file.
    pub certificates: Vec<String>,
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

impl Findings {
    /// Files a fault or a note at `place`, or gives the line for a check that is neither.
    fn take(&mut self, finding: Finding, place: impl FnOnce() -> Option<Place>) -> Option<String> {
        match finding {
            Finding::Passed(line) => return Some(line),
            Finding::Skipped(why) => return Some(format!("not checked: {why}")),
            Finding::Note(note) => self.notes.push(note.at(place())),
            Finding::Fault(fault) => self.faults.push(fault.at(place())),
        }
        None
    }
}

/// `found` is what [`Config::find`] gave.
pub async fn examine(found: Result<Found, Faults>, contact: Contact) -> Report {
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
    let (catalog, models) = tokio::join!(
        harness.catalog(Purpose::Check, None, |_| true),
        models::examine(&harness, contact)
    );
    let findings = &mut report.findings;
    if let Some(catalog) = findings.faults.keep(catalog) {
        report.plugins = examine_plugins(&catalog, harness.config(), contact, findings).await;
        agents::examine(&harness, &catalog, findings);
    }
    for (model, of_model) in models {
        report.models.push(model);
        findings.faults.extend(of_model.faults);
        findings.notes.extend(of_model.notes);
    }
    report.certificates = examine_certificates(harness.config(), findings);
    report.storage = storage::examine(&harness, findings).await;
    report.storage.extend(examine_releases(&harness, findings).await);
    report.storage.extend(indexes::examine(&harness, contact, findings).await);
    report
}

async fn examine_plugins(
    catalog: &Catalog,
    config: &Config,
    contact: Contact,
    findings: &mut Findings,
) -> Vec<PluginReport> {
    findings.faults.extend(catalog.all_faults());
    let probed =
        join_all(catalog.entries.iter().map(|entry| entry.capabilities.probe(contact))).await;
    let mut reports = Vec::new();
    for (entry, probed) in catalog.entries.iter().zip(probed) {
        let mut report = PluginReport::new(entry, config);
        for (kind, slot, finding) in probed {
            let place = || Some(config.source.place(&["grants", &entry.name, kind, slot.as_str()]));
            report
                .checks
                .extend(findings.take(finding, place).map(|line| format!("{kind}.{slot}: {line}")));
        }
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
        reports.push(report);
    }
    reports
}

/// A store that cannot be read has been reported.
async fn examine_releases(harness: &Harness, findings: &mut Findings) -> Vec<String> {
    let rollout = async { harness.releases().await?.rollout().await }.await.unwrap_or_default();
    let in_use = rollout
        .live()
        .map(|name| ("live", name))
        .into_iter()
        .chain(rollout.canary.iter().map(|canary| ("the canary", &canary.release)));
    let mut lines = Vec::new();
    for (standing, name) in in_use {
        let checked =
            crate::release::check(harness, name).await.map_err(host_harness::Error::into_faults);
        lines.extend(
            findings
                .faults
                .keep(checked)
                .map(|()| format!("release {name} is {standing}, and can run")),
        );
    }
    lines
}

fn examine_certificates(config: &Config, findings: &mut Findings) -> Vec<String> {
    let files: BTreeSet<_> =
        config.settings.ca_files().map(|file| config.source.resolve(file)).collect();
    let mut lines = Vec::new();
    for file in files {
        let finding = certificates::expiry_of_authorities(&file);
        // One that cannot be read has been reported where it is used.
        if !matches!(&finding, Finding::Fault(fault) if findings.faults.0.iter().any(|known| known.message == fault.message))
        {
            lines.extend(findings.take(finding, || Some(Place { file, line: None })));
        }
    }
    if let Some(Some(identity)) = findings.faults.keep(config.server_identity()) {
        lines.extend(
            findings.take(identity.expiry, || Some(config.source.place(&["serve", "tls"]))),
        );
    }
    lines
}
