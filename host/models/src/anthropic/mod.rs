//! Anthropic's Messages API.

mod reply;
pub(crate) mod request;

use async_trait::async_trait;
use host_core::{Draft, Fault, Model, ModelError, OnText, Request};
use reqwest::RequestBuilder;
use serde::Deserialize;

use self::reply::Assembler;
use crate::endpoint::{Body, Endpoint};
use crate::gathering::Gathering;
use crate::{Client, ModelSettings, Survey, sse};

const VERSION: &str = "2026-10-21";
/// The last that takes sampling settings.
const SAMPLING_VERSION: &str = "2023-06-01";

pub(crate) struct Anthropic {
    endpoint: Endpoint,
    settings: ModelSettings,
}

#[derive(Deserialize)]
struct Listing {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    max_input_tokens: Option<u64>,
}

impl Anthropic {
    pub(crate) fn new(settings: &ModelSettings, endpoint: Endpoint) -> Result<Self, Fault> {
        settings.reserve(&["model", "messages", "system", "tools", "stream"])?;
        Ok(Self { endpoint, settings: settings.clone() })
    }

    /// Anthropic's own clients take the address without `/v1`, and people write it both ways.
    fn path(&self, rest: &str) -> String {
        let has_version = self.endpoint.address.url().path().trim_end_matches('/').ends_with("/v1");
        if has_version { rest.to_owned() } else { format!("v1/{rest}") }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Body, ModelError> {
        let samples = ["temperature", "top_p", "top_k"]
            .iter()
            .any(|key| self.settings.extra_body.contains_key(*key));
        let request =
            request.header("anthropic-version", if samples { SAMPLING_VERSION } else { VERSION });
        let keys = self.endpoint.key.iter();
        self.endpoint
            .send(keys.fold(request, |request, key| request.header("x-api-key", key.expose())))
            .await
    }

    async fn get(&self, rest: &str) -> Result<Body, ModelError> {
        self.send(self.endpoint.client.get(self.endpoint.address.join(&self.path(rest)))).await
    }
}

#[async_trait]
impl Model for Anthropic {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: &mut OnText<'_>,
    ) -> Result<Draft, ModelError> {
        let sent = request::body(&self.settings, request)?;
        let mut assembler = Assembler::new(&self.endpoint, Gathering::new(sent.len(), on_text));
        let mut body = self.send(self.endpoint.post(&self.path("messages"), sent)).await?;
        match body.is_event_stream() {
            true => sse::read(&mut body, &mut assembler).await?,
            false => assembler.take(&String::from_utf8_lossy(&body.rest().await?))?,
        }
        assembler.finish(&self.settings.model)
    }

    async fn window(&self) -> Option<u64> {
        self.survey().await.context_window
    }
}

#[async_trait]
impl Client for Anthropic {
    async fn served_models(&self) -> Result<Vec<String>, ModelError> {
        let listing: Listing = self.get("models").await?.json().await?;
        Ok(listing.data.into_iter().map(|model| model.id).collect())
    }

    async fn survey(&self) -> Survey {
        let survey = async {
            let mut body = self.get(&format!("models/{}", self.settings.model)).await.ok()?;
            let certificate = body.certificate(&self.endpoint.address);
            let window = body.json::<Listed>().await.ok()?.max_input_tokens;
            Some(Survey { context_window: window.filter(|&tokens| tokens > 0), certificate })
        };
        Survey::from(survey).await
    }
}
