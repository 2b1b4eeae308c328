use std::path::{Path, PathBuf};

use host_catalog::{MANIFEST_FILE, Manifest};
use host_core::{Faults, Source, ToolName, disk};
use host_harness::{Config, UserDirs};

/// The author's own grants.
const GRANTS_FILE: &str = "dev.toml";

/// A plugin's folder, as its author has it.
pub struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) source: Source,
    pub manifest: Manifest,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self, Faults> {
        let folder = disk::folder("the plugin's folder", &disk::absolute(folder)?)?;
        let source = Source::read("the manifest", &folder.join(MANIFEST_FILE))?;
        Ok(Self { manifest: source.parse().strict()?, source, folder })
    }

    /// A set-up in which this plugin runs with no pin, under the author's own grants.
    pub fn config(&self, user_dirs: UserDirs) -> Result<Config, Faults> {
        let path = self.folder.join(GRANTS_FILE);
        let source = if path.exists() {
            Source::read("the grants", &path)?
        } else {
            Source::new(path, "state_dir = \".host/state\"")
        };
        self.config_from(source, user_dirs)
    }

    pub(crate) fn config_from(
        &self,
        source: Source,
        user_dirs: UserDirs,
    ) -> Result<Config, Faults> {
        let in_development = Some((self.manifest.name.clone(), self.source.path().to_owned()));
        Ok(Config { in_development, ..Config::from_source(source, user_dirs)? })
    }

    /// An author may leave the plugin's name off a tool's.
    pub fn tool(&self, name: &ToolName) -> ToolName {
        let is_full = name.split().is_some_and(|(plugin, _)| plugin == self.manifest.name.as_str());
        format!("{}_{}", self.manifest.name, host_core::text::underscored(name.as_str()))
            .parse()
            .ok()
            .filter(|_| !is_full)
            .unwrap_or(name.clone())
    }
}
