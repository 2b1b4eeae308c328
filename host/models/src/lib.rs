//! Clients for model APIs. They are our own because no general one reads all that local servers send.

mod amend;
mod anthropic;
mod bedrock;
mod blocks;
mod cap;
mod embeddings;
mod endpoint;
mod failure;
mod gathering;
mod openai;
mod settings;
mod sse;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use host_core::{Fault, Finding, Model, ModelError, Source};
use host_net::Network;

pub use self::embeddings::{EmbeddingSettings, Embeddings};
use self::endpoint::Endpoint;
pub use self::settings::{Api, ModelSettings};

/// A model, and what its server can tell beside replying.
#[async_trait]
pub trait Client: Model {
    async fn served_models(&self) -> Result<Vec<String>, ModelError>;

    async fn survey(&self) -> Survey;
}

/// What a server tells of itself. Many tell neither.
#[derive(Debug, Default)]
pub struct Survey {
    /// In tokens: the window that is served, which may be less than the model's own.
    pub context_window: Option<u64>,
    pub certificate: Option<Finding>,
}

impl Survey {
    /// What `asking` finds in a short time. A server that does not tell is no fault.
    async fn from(asking: impl Future<Output = Option<Self>>) -> Self {
        const PATIENCE: Duration = Duration::from_secs(10);

        tokio::time::timeout(PATIENCE, asking).await.ok().flatten().unwrap_or_default()
    }
}

/// Reads the key and the CA files, and contacts nothing.
pub fn client(
    settings: &ModelSettings,
    network: &Network,
    config: &Source,
) -> Result<Arc<dyn Client>, Fault> {
    settings.check()?;
    let endpoint = Endpoint::new(settings, network, config)?;
    Ok(match settings.api {
        Api::OpenAi => Arc::new(amend::Amending::new(openai::OpenAi::new(settings, endpoint)?)),
        Api::Anthropic => {
            Arc::new(amend::Amending::new(anthropic::Anthropic::new(settings, endpoint)?))
        }
        Api::Bedrock => Arc::new(amend::Amending::new(bedrock::Bedrock::new(settings, endpoint)?)),
    })
}
