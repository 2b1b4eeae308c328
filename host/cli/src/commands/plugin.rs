//! `host plugin`, apart from `trust` and the authors' commands.

use std::path::{Path, PathBuf};

use host_author::Project;
use host_catalog::Purpose;
use host_catalog::signature::SecretKey;
use host_core::{HOST, PluginName};
use host_harness::{Error, Harness};
use host_ops::install::{self, Proposal};
use host_ops::{PluginReport, packing};
use serde_json::json;

use super::{author, trust};
use crate::arguments::{Consent, Global, Plugin};
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn dispatch(global: &Global, command: Plugin) -> Result<Exit, Error> {
    match command {
        Plugin::Trust(arguments) => trust::trust(global, arguments).await,
        Plugin::List => global.with(async |harness| list(harness, global).await).await,
        Plugin::New { name, lang } => author::new(global, &name, lang),
        Plugin::Build { dir } => author::build(global, &dir),
        Plugin::Test { dir } => author::test(global, &dir).await,
        Plugin::Add { source, wit, consent } => {
            // One that cannot be opened as an author's folder is for the proposal to judge.
            if let Ok(project) = Project::open(&source) {
                project.require_fresh().map_err(|fault| Error::Plugin(fault.into()))?;
            }
            global
                .with(async |harness| {
                    add(
                        harness,
                        global,
                        Proposal::new(harness, &source, wit.as_deref()).await?,
                        consent,
                    )
                    .await
                })
                .await
        }
        Plugin::Undo { name, consent } => {
            global
                .with(async |harness| {
                    add(harness, global, Proposal::undo(harness, &name).await?, consent).await
                })
                .await
        }
        Plugin::Remove { name } => {
            global.with(async |harness| remove(harness, global, &name).await).await
        }
        Plugin::Revoke { name, version } => {
            let revoke = async |harness: &Harness| {
                host_ops::trust::revoke(harness, &name, &version).await?;
                Ok(global.report(
                    &json!({"revoked": name, "version": version}),
                    format_args!("No release can run {name} {version} any more."),
                ))
            };
            global.with(revoke).await
        }
        Plugin::Keygen { name } => keygen(global, &name),
        Plugin::Pack { source, output } => {
            if source.join(host_catalog::MANIFEST_FILE).exists() {
                author::built(&source)?;
            }
            let package = packing::pack(&source, output).map_err(Error::Plugin)?;
            Ok(global.report(&json!({"package": package}), package.display()))
        }
        Plugin::Sign { package, key } => {
            packing::sign(&package, &key)?;
            Ok(global.report(
                &json!({"package": package}),
                format_args!("Signed {}.", package.display()),
            ))
        }
    }
}

async fn list(harness: &Harness, global: &Global) -> Result<Exit, Error> {
    let catalog = harness.catalog(Purpose::Run, None, |_| true).await?;
    let plugins: Vec<_> =
        catalog.entries.iter().map(|entry| PluginReport::new(entry, harness.config())).collect();
    views::faults("warning", &catalog.faults);
    Ok(global.report(&plugins, views::setup::plugins(&plugins)))
}

async fn add(
    harness: &Harness,
    global: &Global,
    proposal: Proposal,
    consent: Consent,
) -> Result<Exit, Error> {
    terminal::say(views::setup::proposal(&proposal, harness.config().source.path()));
    let report = &proposal.candidate.report;
    let title = format!("{} {}", report.name, report.version.as_deref().unwrap_or_default());
    let changes = proposal.upgrade.as_ref().map(|upgrade| &upgrade.changes);
    let mut result = json!({"plugin": report, "changes": changes, "missing_grants": proposal.missing_grants, "installed": false});
    let must_wait = proposal.must_wait();
    if must_wait
        || !(proposal.is_routine() || consent.to(&format!("Install and trust {title}?"))?)
    {
        let why = if must_wait {
            "The old version stays until the new one can run, so add it again then. "
        } else {
            ""
        };
        global.report(&result, format_args!("{why}Nothing has changed."));
        return Ok(Exit::Failed);
    }
    proposal.commit(harness).await?;
    result["installed"] = true.into();
    Ok(global.report(&result, format_args!("Installed {title}.")))
}

async fn remove(harness: &Harness, global: &Global, name: &PluginName) -> Result<Exit, Error> {
    install::remove(harness, name).await?;
    if harness.config().settings.grants.contains_key(name) {
        terminal::say(format_args!(
            "note: [grants.{name}] is still in the config, and would go to any later plugin of that name"
        ));
    }
    Ok(global.report(
        &json!({"removed": name}),
        format_args!("Removed {name}. `{HOST} plugin undo {name}` brings it back."),
    ))
}

fn keygen(global: &Global, name: &Path) -> Result<Exit, Error> {
    let [secret, public]: [PathBuf; 2] =
        ["key", "pub"].map(|extension| name.with_added_extension(extension));
    let key = SecretKey::generate(&secret, &public)?;
    terminal::say(format_args!(
        "Wrote {}, to keep secret, and {}, to hand out.",
        secret.display(),
        public.display()
    ));
    Ok(global.report(&json!({"secret_key": secret, "public_key": public, "key": key}), &key))
}
