//! What `host.toml` can say.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;

use host_catalog::Signer;
use host_core::{PluginName, Schema, Size, Span, Tier, ToolName};
use host_models::ModelSettings;
use host_net::Network;
use host_sandbox::capability::secrets::SecretSource;
use host_sandbox::{Grants, LimitSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::serving::{ApprovalSettings, Audience, BrakeSettings, BudgetSettings, ServeSettings};
use crate::{GraphSettings, IndexSettings, Selection, ToolSettings};

/// All that a `host.toml` can say.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub plugin_dir: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub store: Option<super::store::StoreSettings>,
    pub skill_dir: Option<PathBuf>,
    /// The ceiling for every plugin whose grants set none.
    pub limits: LimitSettings,
    pub models: BTreeMap<String, ModelSettings>,
    pub agents: BTreeMap<String, AgentSettings>,
    pub graphs: BTreeMap<String, GraphSettings>,
    pub indexes: BTreeMap<String, IndexSettings>,
    pub grants: Arc<BTreeMap<PluginName, Grants>>,
    pub tools: Arc<BTreeMap<ToolName, ToolSettings>>,
    pub memory: MemorySettings,
    pub serve: ServeSettings,
    pub approvals: ApprovalSettings,
    pub budgets: BudgetSettings,
    pub brake: BrakeSettings,
    pub releases: crate::ReleaseSettings,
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
            .flat_map(ModelSettings::secret_variables)
            .chain(self.embeddings().filter_map(|model| model.api_key_env.as_deref()))
            .map(SecretSource::Variable);
        keys.chain(self.store.iter().map(|store| store.password()))
            .chain(self.grants.values().flat_map(Grants::secret_sources))
    }

    pub fn embeddings(&self) -> impl Iterator<Item = &host_models::EmbeddingSettings> {
        self.indexes.values().flat_map(|index| &index.embeddings)
    }

    /// As the config writes them.
    pub fn ca_files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_models = self.models.values().flat_map(|model| &model.ca_file);
        self.network
            .ca_file
            .iter()
            .chain(of_models)
            .chain(self.store.iter().flat_map(|store| store.ca_file()))
            .chain(self.embeddings().flat_map(|model| &model.ca_file))
            .chain(self.grants.values().flat_map(Grants::ca_files))
    }
}

/// The config's `[agents.NAME]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// A name under `[models]`.
    pub model: Option<String>,
    /// In place of `model`.
    pub difficulty: Option<Tier>,
    pub instructions: Option<String>,
    pub output_schema: Option<Schema>,
    /// With none, all of them.
    pub tools: Option<Selection>,
    /// Names under `[agents]` and `[graphs]`, to call as tools.
    pub subagents: Vec<String>,
    pub graphs: Vec<String>,
    /// Names under `[indexes]`. Default: all, unless it names its `tools`.
    pub indexes: Option<Vec<String>>,
    /// What an agent that calls this one is told of it.
    pub description: Option<String>,
    /// With none, everyone who has a token.
    pub allow: Option<Audience>,
    pub auto_approve: Selection,
    pub max_steps: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU64>,
    pub max_time: Option<Span>,
    pub step_timeout: Option<Span>,
    /// In tokens.
    pub context_budget: Option<NonZeroU64>,
    pub largest_result: Option<Size>,
    pub memory: Option<bool>,
}

/// The config's `[memory]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings {
    /// For each user's facts.
    pub budget: Size,
    pub lifetime: Span,
    /// For each session's notes.
    pub notes_budget: Size,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            budget: Size::kibibytes(8),
            lifetime: Span::seconds(365 * 24 * 60 * 60),
            notes_budget: Size::kibibytes(2),
        }
    }
}
