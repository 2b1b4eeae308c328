//! What `host.toml` can say.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;

use host_core::{PluginName, Span};
use host_models::ModelSettings;
use host_sandbox::{Grants, LimitSettings};
use serde::Deserialize;

use crate::Selection;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub plugin_dir: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    /// The ceiling for every plugin whose grants set none.
    pub limits: LimitSettings,
    pub models: BTreeMap<String, ModelSettings>,
    pub agents: BTreeMap<String, AgentSettings>,
    pub grants: Arc<BTreeMap<PluginName, Grants>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// A name under `[models]`.
    pub model: Option<String>,
    pub instructions: Option<String>,
    /// With none, all of them.
    pub tools: Option<Selection>,
    pub auto_approve: Selection,
    pub max_steps: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU64>,
    pub max_time: Option<Span>,
}
