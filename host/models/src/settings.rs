use std::num::NonZeroU64;
use std::path::PathBuf;

use host_net::Address;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The config's `[models.NAME]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    #[serde(default)]
    pub api: Api,
    pub base_url: Address,
    pub model: String,
    pub api_key_env: Option<String>,
    /// In tokens.
    pub context_window: Option<NonZeroU64>,
    pub ca_file: Option<PathBuf>,
    /// Sent with every request, as it is.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    OpenAi,
}

impl ModelSettings {
    pub fn new(base_url: Address, model: String) -> Self {
        Self {
            api: Api::default(),
            base_url,
            model,
            api_key_env: None,
            context_window: None,
            ca_file: None,
            extra_body: Map::new(),
        }
    }
}

impl std::fmt::Display for ModelSettings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} at {}", self.model, self.base_url)
    }
}
