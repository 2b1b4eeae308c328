//! Amazon Bedrock's Converse API.

mod reply;
mod request;
mod signing;

use async_trait::async_trait;
use host_core::{Draft, Fault, Model, ModelError, OnText, Request, Secret};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use self::signing::Signer;
use crate::endpoint::Endpoint;
use crate::gathering::Gathering;
use crate::{Client, ModelSettings, Survey};

/// Where AWS's own clients look for a bearer token.
pub(crate) const TOKEN_VARIABLE: &str = "AWS_BEARER_TOKEN_BEDROCK";

/// A model's id may be an ARN, with colons and slashes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) struct Bedrock {
    endpoint: Endpoint,
    settings: ModelSettings,
    signer: Signer,
}

impl Bedrock {
    pub(crate) fn new(settings: &ModelSettings, mut endpoint: Endpoint) -> Result<Self, Fault> {
        settings.reserve(&["messages", "system", "toolConfig"])?;
        endpoint.key =
            endpoint.key.or_else(|| Secret::from_variable("api_key_env", TOKEN_VARIABLE).ok());
        Ok(Self { endpoint, settings: settings.clone(), signer: Signer::new(settings.region()?) })
    }

    /// Bedrock's words for a model that the region lacks name neither.
    fn explain(&self, error: ModelError) -> ModelError {
        let ModelError::Refused { message, status } = error else {
            return error;
        };
        let (model, region, said) =
            (&self.settings.model, &self.signer.region, message.to_lowercase());
        let message = if said.contains("model identifier is invalid") || status == Some(404) {
            format!(
                "region {region} has no model `{model}`; correct `model`, or set a `region` that has it ({message})"
            )
        } else if said.contains("on-demand throughput") {
            format!(
                "region {region} serves `{model}` only through an inference profile; use the profile's id, such as `global.{model}` ({message})"
            )
        } else if said.contains("access to the model") {
            format!("this account may not use `{model}` in region {region} ({message})")
        } else {
            message
        };
        ModelError::Refused { message, status }
    }
}

#[async_trait]
impl Model for Bedrock {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: &mut OnText<'_>,
    ) -> Result<Draft, ModelError> {
        let sent = bytes::Bytes::from(request::body(&self.settings, request)?);
        let path =
            format!("model/{}/converse-stream", utf8_percent_encode(&self.settings.model, ESCAPED));
        let post = self.endpoint.post(&path, sent.clone());
        let post = match &self.endpoint.key {
            Some(token) => post.bearer_auth(token.expose()),
            None => {
                self.signer.sign(post, self.endpoint.address.join(&path).as_str(), &sent).await?
            }
        };
        let body = self.endpoint.send(post).await.map_err(|error| self.explain(error))?;
        reply::read(&self.endpoint, body, Gathering::new(sent.len(), on_text), &self.settings.model)
            .await
    }

    async fn window(&self) -> Option<u64> {
        None
    }
}

#[async_trait]
impl Client for Bedrock {
    async fn served_models(&self) -> Result<Vec<String>, ModelError> {
        Err(ModelError::refused("Bedrock's runtime does not list its models"))
    }

    async fn survey(&self) -> Survey {
        Survey::default()
    }
}
