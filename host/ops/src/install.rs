//! Adding, upgrading and removing plugins. Each change is atomic, and keeps what it replaces.

use std::path::{Path, PathBuf};

use host_catalog::archive::inner_name;
use host_catalog::{Entry, Lock, MANIFEST_FILE, Manifest, Purpose};
use host_core::{Fault, Faults, HOST, PluginName, Source};
use host_harness::{Config, Error, Harness, Transaction};
use semver::Version;

use crate::trust::{self, Candidate, Pinning};
use crate::{packing, upgrade};

/// In the plugin directory, with a folder for each plugin and in that one for each earlier version.
const PREVIOUS: &str = ".previous";

/// A plugin that is staged and examined. Dropping this changes nothing.
pub struct Proposal {
    pub candidate: Candidate,
    pub upgrade: Option<Upgrade>,
    /// TOML to paste for the needs that have no grant, if any lack one.
    pub missing_grants: Option<String>,
    /// What else will keep it from running.
    pub warnings: Faults,
    transaction: Transaction,
}

pub struct Upgrade {
    pub from: Option<Version>,
    pub changes: Vec<String>,
    /// Whether the version in place is trusted and can run.
    pub is_working: bool,
}

impl Proposal {
    /// Stages a package, a folder, a manifest or a bare component, with descriptions from any `wit`.
    pub async fn new(harness: &Harness, source: &Path, wit: Option<&Path>) -> Result<Self, Error> {
        let config = harness.config();
        let mut archive = packing::read(source).map_err(Error::Plugin)?;
        let Manifest { name, sha256, .. } =
            packing::manifest(&archive, source).map_err(Error::Plugin)?;
        if let (Some(manifest), Some(_)) = (archive.files.get_mut(MANIFEST_FILE), wit) {
            *manifest =
                crate::drafting::fill_in(&Source::decode(source, manifest)?, sha256, wit)?.into();
        }
        if host_catalog::is_built_in(name.as_str()) {
            return Err(Fault::new(
                format!("`{name}` is the name of a built-in plugin"),
                "give the plugin another name",
            )
            .into());
        }
        let mut transaction = trust::begin(config)?;
        let staged = transaction.stage(&config.plugin_dir().join(name.as_str()))?;
        archive.unpack(&staged)?;

        let examine = async |staged| {
            let mut loader = harness.loader(Purpose::Review, None).await?;
            loader.staged = staged;
            let entries = loader.load(|plugin| plugin == name.as_str()).await.entries;
            Ok::<_, Faults>(entries.into_iter().find(|entry| entry.name == name.as_str()))
        };
        let new = examine(Some(host_catalog::Staged::Proposed {
            name: name.clone(),
            manifest: staged.join(MANIFEST_FILE),
        }))
        .await?
        .unwrap_or_default();
        let candidate =
            Candidate::of(&new, config).ok_or_else(|| Error::Plugin(beside_grants(&new)))?;
        let upgrade = examine(None).await?.map(|old| Upgrade {
            from: old.manifest.as_ref().map(|manifest| manifest.version.clone()),
            changes: upgrade::changes(&old, &new),
            is_working: old.obstacles().next().is_none(),
        });
        retire(&mut transaction, config, &name);
        Ok(Self {
            warnings: beside_grants(&new),
            missing_grants: missing_grants(&new),
            candidate,
            upgrade,
            transaction,
        })
    }

    /// The version before the present one, or the one that was removed.
    pub async fn undo(harness: &Harness, name: &PluginName) -> Result<Self, Error> {
        let (folder, newest) = previous_versions(harness.config(), name);
        if newest == 0 {
            let fix = format!("to take it out altogether, run `{HOST} plugin remove {name}`");
            return Err(Fault::new(format!("`{name}` has no earlier version here"), fix).into());
        }
        Self::new(harness, &folder.join(newest.to_string()), None).await
    }

    /// A version that works stays until the new one would.
    pub fn must_wait(&self) -> bool {
        self.upgrade.as_ref().is_some_and(|old| old.is_working)
            && !self.candidate.remaining.0.is_empty()
    }

    pub fn is_downgrade(&self) -> bool {
        let installed = self.upgrade.as_ref().and_then(|old| old.from.as_ref());
        installed.is_some_and(|installed| *installed > self.candidate.pinned.version)
    }

    /// A later version, properly signed, of a trusted plugin, with the same tools, effects and needs.
    pub fn is_routine(&self) -> bool {
        let pinned = &self.candidate.pinned;
        let is_later = |old: &Upgrade| old.from.as_ref().is_some_and(|from| *from < pinned.version);
        pinned.signer.is_some()
            && self
                .upgrade
                .as_ref()
                .is_some_and(|old| old.is_working && old.changes.is_empty() && is_later(old))
    }

    pub async fn commit(self, harness: &Harness) -> Result<(), Error> {
        trust::commit(
            harness,
            self.transaction,
            [(self.candidate.name, Pinning::Present(self.candidate.pinned))],
        )
        .await
    }
}

pub async fn remove(harness: &Harness, name: &PluginName) -> Result<(), Error> {
    let config = harness.config();
    if host_catalog::is_built_in(name.as_str()) {
        return Err(Fault::new(
            format!("`{name}` is built in"),
            format!("turn it off by removing [grants.{name}]"),
        )
        .into());
    }
    let mut transaction = trust::begin(config)?;
    if host_catalog::locate(&config.plugin_dir(), name).is_none()
        && !Lock::read(&config.lock_path())?.plugins.contains_key(name)
    {
        return Err(Fault::new(
            format!("there is no plugin `{name}`"),
            format!("`{HOST} plugin list` lists them"),
        )
        .into());
    }
    retire(&mut transaction, config, name);
    trust::commit(harness, transaction, [(name.clone(), Pinning::Removed)]).await
}

/// Moves the installed version, in either of its forms, to a new folder among the earlier ones.
pub(crate) fn retire(transaction: &mut Transaction, config: &Config, name: &PluginName) {
    let (plugin_dir, (folder, newest)) = (config.plugin_dir(), previous_versions(config, name));
    let kept = folder.join((newest + 1).to_string());
    transaction.retire(plugin_dir.join(name.as_str()), kept.clone());
    let flat = plugin_dir.join(format!("{name}.toml"));
    let manifest = Source::read("the manifest", &flat)
        .ok()
        .and_then(|source| source.parse::<Manifest>().value);
    // A file of any other name may be another plugin's too.
    let own = manifest
        .and_then(|manifest| inner_name(&manifest.component))
        .filter(|file| *file == format!("{name}.wasm"));
    if let Some(component) = own {
        transaction.retire(plugin_dir.join(&component), kept.join(&component));
    }
    transaction.retire(flat, kept.join(MANIFEST_FILE));
}

/// Their folder, and the number of the newest, or 0.
fn previous_versions(config: &Config, name: &PluginName) -> (PathBuf, u32) {
    let folder = config.plugin_dir().join(PREVIOUS).join(name.as_str());
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let newest = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).max();
    (folder, newest.unwrap_or(0))
}

/// Its faults, less the needs that have no grant yet.
fn beside_grants(entry: &Entry) -> Faults {
    let is_a_lack = |fault: &Fault| {
        entry.capabilities.slots().iter().any(|slot| slot.lack.as_ref() == Some(fault))
    };
    Faults(entry.faults.0.iter().filter(|fault| !is_a_lack(fault)).cloned().collect())
}

fn missing_grants(entry: &Entry) -> Option<String> {
    let missing = entry.capabilities.slots().iter().filter(|slot| slot.lack.is_some());
    let lines: Vec<_> = missing.map(|slot| slot.example.as_str()).collect();
    (!lines.is_empty()).then(|| format!("[grants.{}]\n{}", entry.name, lines.join("\n")))
}
