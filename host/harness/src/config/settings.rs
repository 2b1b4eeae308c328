//! What `host.toml` can say.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;

use host_catalog::Signer;
use host_core::{PluginName, Span};
use host_models::ModelSettings;
use host_net::Network;
use host_sandbox::capability::secrets::SecretSource;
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
    pub network: Network,
    pub signers: BTreeMap<String, Signer>,
    /// Whether only signed plugins may be pinned and run.
    pub require_signature: bool,
}

impl Settings {
    /// Wherever a model's key, a secret or a password is read from.
    pub fn secret_sources(&self) -> impl Iterator<Item = SecretSource<'_>> {
        let keys = self
            .models
            .values()
            .filter_map(|model| model.api_key_env.as_deref())
            .map(SecretSource::Variable);
        keys.chain(self.grants.values().flat_map(Grants::secret_sources))
    }

    /// As the config writes them.
    pub fn ca_files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_models = self.models.values().flat_map(|model| &model.ca_file);
        self.network
            .ca_file
            .iter()
            .chain(of_models)
            .chain(self.grants.values().flat_map(Grants::ca_files))
    }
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
