//! `host.lock`: the plugins that the operator has trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use host_core::{Digest, Fault, Faults, HOST, PluginName, Source};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::Package;
use crate::signature::PublicKey;

const FORMAT_VERSION: u32 = 2;
const HEADER: &str = "# The plugins that this set-up trusts. `host plugin` writes this file.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// The name that its releases are stored under, which it keeps when its folder moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_up: Option<String>,
    /// Pins that were taken back. No bundle's release brings them again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub revoked: BTreeSet<Digest>,
    /// The plugins for which a bundle has offered grants. No later one brings those back.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub offered: BTreeSet<PluginName>,
    #[serde(default)]
    pub plugins: BTreeMap<PluginName, Pinned>,
    /// Pins that later ones have replaced. They hold for releases alone, until they are revoked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier: BTreeMap<PluginName, Vec<Pinned>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pinned {
    pub version: Version,
    /// The component's, so that a later refusal can name it.
    pub sha256: Digest,
    pub pin: Digest,
    /// The key whose signature was checked when it was pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<PublicKey>,
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            version: FORMAT_VERSION,
            plugins: BTreeMap::new(),
            earlier: BTreeMap::new(),
            set_up: None,
            revoked: BTreeSet::new(),
            offered: BTreeSet::new(),
        }
    }
}

impl Lock {
    /// With no file, nothing is trusted.
    pub fn read(path: &Path) -> Result<Self, Faults> {
        if path.exists() {
            Self::parse(&Source::read("the lock file", path)?)
        } else {
            Ok(Self::default())
        }
    }

    pub fn parse(source: &Source) -> Result<Self, Faults> {
        source.require_version("the lock file", FORMAT_VERSION)?;
        Ok(Self { version: FORMAT_VERSION, ..source.parse().strict()? })
    }

    /// Replaces a plugin's pin. With `None`, it loses its earlier ones too.
    pub fn set(&mut self, plugin: &PluginName, pinned: Option<Pinned>) {
        let Some(pinned) = pinned else {
            let all = self
                .earlier
                .remove(plugin)
                .into_iter()
                .flatten()
                .chain(self.plugins.remove(plugin));
            return self.revoked.extend(all.map(|pinned| pinned.pin));
        };
        self.revoke(plugin, pinned.pin);
        self.revoked.remove(&pinned.pin);
        if let Some(replaced) = self.plugins.insert(plugin.clone(), pinned) {
            self.keep(plugin, replaced);
        }
    }

    /// Trusts a pin for releases, unless it has been revoked.
    pub fn keep(&mut self, plugin: &PluginName, pinned: Pinned) {
        if self.find(plugin, pinned.pin).is_none() && !self.revoked.contains(&pinned.pin) {
            self.earlier.entry(plugin.clone()).or_default().push(pinned);
        }
    }

    /// Takes out an earlier pin.
    pub fn revoke(&mut self, plugin: &PluginName, pin: Digest) {
        self.revoked.insert(pin);
        let kept: Vec<_> = self
            .earlier
            .remove(plugin)
            .into_iter()
            .flatten()
            .filter(|pinned| pinned.pin != pin)
            .collect();
        self.earlier.extend((!kept.is_empty()).then(|| (plugin.clone(), kept)));
    }

    /// Among the present pin and the earlier ones.
    pub fn find(&self, plugin: &PluginName, pin: Digest) -> Option<&Pinned> {
        self.plugins
            .get(plugin)
            .into_iter()
            .chain(self.earlier.get(plugin).into_iter().flatten())
            .find(|pinned| pinned.pin == pin)
    }

    /// Like [`Self::check`], for a release's plugin.
    pub fn check_released(&self, package: &Package) -> Result<&Pinned, Fault> {
        let crate::Manifest { name, version, .. } = &package.manifest;
        self.find(name, package.pin).ok_or_else(|| {
            let message =
                format!("the release has `{name}` {version}, which this site does not trust");
            Fault::new(message, "promote a release without it, or add that version again")
        })
    }

    #[expect(clippy::expect_used, reason = "it holds only strings and tables")]
    pub fn to_text(&self) -> String {
        format!("{HEADER}{}", toml::to_string(self).expect("a lock always serialises"))
    }

    pub fn check(&self, package: &Package) -> Result<&Pinned, Fault> {
        let (name, sha256) = (&package.manifest.name, package.manifest.sha256);
        let message = match self.plugins.get(name) {
            Some(pinned) if pinned.pin == package.pin => return Ok(pinned),
            Some(pinned) if pinned.sha256 != sha256 => format!(
                "`{name}` is not the component that was trusted: it has sha256 {sha256}, and host.lock pins {}",
                pinned.sha256
            ),
            Some(_) => format!(
                "the manifest or a resource file of `{name}` has changed since it was trusted"
            ),
            None => format!("`{name}` is not trusted"),
        };
        let fix = format!("see what it can reach, and pin it, with `{HOST} plugin trust {name}`");
        Err(Fault::new(message, fix).in_file(package.source.path()))
    }
}

impl From<&Package> for Pinned {
    fn from(package: &Package) -> Self {
        Self {
            version: package.manifest.version.clone(),
            sha256: package.manifest.sha256,
            pin: package.pin,
            signer: None,
        }
    }
}
