//! `host.lock`: the plugins that the operator has trusted.

use std::collections::BTreeMap;
use std::path::Path;

use host_core::disk::{self, Readers};
use host_core::{Digest, Fault, Faults, PluginName, Source};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::Package;

const FORMAT_VERSION: u32 = 1;
const HEADER: &str = "# The plugins that this set-up trusts. `host plugin` writes this file.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    #[serde(default)]
    pub plugins: BTreeMap<PluginName, Pinned>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pinned {
    pub version: Version,
    /// The component's, so that a later refusal can name it.
    pub sha256: Digest,
    pub pin: Digest,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: FORMAT_VERSION, plugins: BTreeMap::new() }
    }
}

impl Lock {
    /// With no file, nothing is trusted.
    pub fn read(path: &Path) -> Result<Self, Faults> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if !path.exists() {
            return Ok(Self::default());
        }
        let source = Source::read("the lock file", path)?;
        let Versioned { version } = source.parse().strict()?;
        if version > FORMAT_VERSION {
            let message = format!(
                "the lock file has format {version}, and this host reads up to {FORMAT_VERSION}"
            );
            return Err(Fault::new(message, "upgrade the host")
                .at(source.place(&["version"]))
                .into());
        }
        source.parse().strict()
    }

    /// Changes the file, under a lock that keeps two commands from undoing each other's change.
    pub fn update(path: &Path, change: impl FnOnce(&mut Self)) -> Result<(), Faults> {
        let unwritable = |error| disk::unwritable(path, &error);
        let _held = disk::lock_folder_of(path).map_err(unwritable)?;
        let mut lock = Self::read(path)?;
        change(&mut lock);
        let text =
            toml::to_string(&lock).map_err(|error| unwritable(std::io::Error::other(error)))?;
        Ok(disk::write_atomically(path, format!("{HEADER}{text}").as_bytes(), Readers::Anyone)
            .map_err(unwritable)?)
    }

    pub(crate) fn check(&self, package: &Package) -> Result<(), Fault> {
        let (name, sha256) = (&package.manifest.name, package.manifest.sha256);
        let message = match self.plugins.get(name) {
            Some(pinned) if pinned.pin == package.pin => return Ok(()),
            Some(pinned) if pinned.sha256 != sha256 => format!(
                "`{name}` is not the component that was trusted: it has sha256 {sha256}, and host.lock pins {}",
                pinned.sha256
            ),
            Some(_) => format!("the manifest of `{name}` has changed since it was trusted"),
            None => format!("`{name}` is not trusted"),
        };
        let fix = format!("see what it can reach, and pin it, with `host plugin trust {name}`");
        Err(Fault::new(message, fix).in_file(package.source.path()))
    }
}

impl From<&Package> for Pinned {
    fn from(package: &Package) -> Self {
        Self {
            version: package.manifest.version.clone(),
            sha256: package.manifest.sha256,
            pin: package.pin,
        }
    }
}
