//! The configs that this user has taken as their own, and that are obeyed when merely found.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use host_core::disk::{self, Readers};
use host_core::{Faults, Source};
use serde::{Deserialize, Serialize};

use crate::{CONFIG_FILE, Config, UserDirs};

/// The number in the name is the format's version.
const FILE: &str = "known-configs-1.toml";

/// The paths that `host init` and `host plugin trust` have recorded.
#[derive(Default, Serialize, Deserialize)]
pub struct KnownConfigs {
    paths: BTreeSet<PathBuf>,
}

impl KnownConfigs {
    pub(super) fn read(user_dirs: &UserDirs) -> Result<Self, Faults> {
        let path = user_dirs.state.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        Source::read("the list of trusted configs", &path)?.parse().strict()
    }

    pub fn add(user_dirs: &UserDirs, config: &Path) -> Result<(), Faults> {
        let path = user_dirs.state.join(FILE);
        let unwritable = |error| disk::unwritable(&path, &error);
        disk::create_private_folder(&user_dirs.state).map_err(unwritable)?;
        let _held = disk::lock_folder_of(&path).map_err(unwritable)?;
        let mut known = Self::read(user_dirs)?;
        known.paths.insert(identity(config));
        let text = toml::to_string_pretty(&known)
            .map_err(|error| unwritable(std::io::Error::other(error)))?;
        Ok(disk::write_atomically(&path, text.as_bytes(), Readers::Owner).map_err(unwritable)?)
    }

    /// The config in the user's own config directory needs no record.
    pub fn knows(config: &Config) -> Result<bool, Faults> {
        let path = identity(config.source.path());
        let is_own = path == identity(&config.user_dirs.config.join(CONFIG_FILE));
        Ok(is_own || Self::read(&config.user_dirs)?.paths.contains(&path))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }
}

/// Only the folder is resolved. A stranger's link to a trusted config must not pass for it, since
/// the plugins and the lock file beside the link would be the stranger's.
pub(super) fn identity(config: &Path) -> PathBuf {
    match config.parent().zip(config.file_name()) {
        Some((folder, name)) => disk::resolve(folder).join(name),
        None => config.to_owned(),
    }
}
