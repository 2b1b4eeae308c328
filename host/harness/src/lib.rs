//! What may be done at all: the config, the gate and sessions. This is the library that embedders use.

mod agent;
mod brakes;
mod config;
mod drive;
mod equipment;
mod error;
mod gate;
mod graph;
mod harness;
mod indexes;
mod intake;
mod ledger;
mod loading;
mod models;
mod nested;
mod operator_call;
mod program;
mod release;
mod reload;
mod replay;
mod rules;
mod selection;
mod session;
mod store;
mod user_dirs;

pub use brakes::{Brake, Braked, Brakes};
pub use config::serving::{Audience, ServeSettings, TlsSettings};
pub use config::{
    AgentSettings, CONFIG_FILE, Config, Found, KnownConfigs, LOCK_FILE, MemorySettings, Settings,
    Transaction,
};
pub use drive::Dequeued;
pub use error::Error;
pub use graph::GraphSettings;
pub use harness::Harness;
pub use host_agent::{Sent, sent};
pub use host_catalog::{Caller, NativeTool};
pub use host_context::{Fact, Memory, Skills};
pub use host_models::ModelSettings;
pub use indexes::IndexSettings;
pub use intake::{Intake, patiently};
pub use loading::Toolbox;
pub use operator_call::{CallReport, Origin};
pub use program::Prepared;
pub use release::{
    Canary, Completion, Content, Release, ReleaseSettings, Releases, Rollout, THE_SITES_OWN, Trial,
};
pub use reload::{Reloading, Snapshot};
pub use rules::ToolSettings;
pub use selection::{Selection, Shortfall};
pub use session::{Report, Run, Watch, how_to_answer};
pub use tokio_util::sync::CancellationToken;
pub use user_dirs::UserDirs;
