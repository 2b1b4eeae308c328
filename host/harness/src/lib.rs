//! What may be done at all: the config, the gate and sessions. This is the library that embedders use.

mod agent;
mod config;
mod error;
mod gate;
mod harness;
mod models;
mod operator_call;
mod reload;
mod rules;
mod selection;
mod session;
mod user_dirs;

pub use agent::Prepared;
pub use config::{
    AgentSettings, CONFIG_FILE, Config, Found, KnownConfigs, MemorySettings, Settings, Transaction,
};
pub use error::Error;
pub use harness::Harness;
pub use host_context::{Fact, Memory, Skills};
pub use host_models::ModelSettings;
pub use operator_call::{CallReport, Toolbox};
pub use reload::{Reloading, Snapshot};
pub use rules::ToolSettings;
pub use selection::{Selection, Shortfall};
pub use session::{Report, Run, Watch, how_to_answer};
pub use user_dirs::UserDirs;
