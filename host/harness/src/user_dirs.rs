use std::path::PathBuf;

use etcetera::BaseStrategy;
use host_core::Fault;

const FOLDER: &str = "agent-host";

/// The host's folders under this user's home, as the XDG variables place them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserDirs {
    pub config: PathBuf,
    pub state: PathBuf,
    pub cache: PathBuf,
}

impl UserDirs {
    /// This user's own, by the system's conventions.
    pub fn find() -> Result<Self, Fault> {
        let base = etcetera::choose_base_strategy()
            .map_err(|_| Fault::new("this user has no home directory", "set HOME"))?;
        Ok(Self {
            config: base.config_dir().join(FOLDER),
            state: base.state_dir().unwrap_or_else(|| base.data_dir()).join(FOLDER),
            cache: base.cache_dir().join(FOLDER),
        })
    }
}
