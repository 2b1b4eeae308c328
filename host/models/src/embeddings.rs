//! OpenAI's Embeddings API.

use std::path::PathBuf;

use async_trait::async_trait;
use host_core::{Embedder, Fault, ModelError, Source, Span};
use host_net::{Address, Network};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::ModelSettings;
use crate::endpoint::Endpoint;

/// An index's `embeddings` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmbeddingSettings {
    pub base_url: Address,
    pub model: String,
    pub api_key_env: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub timeout: Option<Span>,
}

pub struct Embeddings {
    endpoint: Endpoint,
    model: String,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedded>,
}

#[derive(Deserialize)]
struct Embedded {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embeddings {
    pub fn new(
        settings: &EmbeddingSettings,
        network: &Network,
        config: &Source,
    ) -> Result<Self, Fault> {
        let EmbeddingSettings { base_url, model, api_key_env, ca_file, timeout } = settings.clone();
        let settings = ModelSettings {
            api_key_env,
            ca_file,
            timeout,
            ..ModelSettings::new(base_url, model.clone())
        };
        Ok(Self { endpoint: Endpoint::new(&settings, network, config)?, model })
    }
}

#[async_trait]
impl Embedder for Embeddings {
    fn name(&self) -> &str {
        &self.model
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, ModelError> {
        let post = self
            .endpoint
            .post("embeddings", json!({"model": self.model, "input": texts}).to_string());
        let Answer { mut data } =
            self.endpoint.send(self.endpoint.with_bearer(post)).await?.json().await?;
        data.sort_by_key(|embedded| embedded.index);
        let is_like_the_first = |embedded: &Embedded| {
            !embedded.embedding.is_empty() && embedded.embedding.len() == data[0].embedding.len()
        };
        if data.len() != texts.len() || !data.iter().all(is_like_the_first) {
            return Err(ModelError::refused(
                "the server did not give one vector of the same length for each text",
            ));
        }
        Ok(data.into_iter().map(|embedded| embedded.embedding).collect())
    }
}
