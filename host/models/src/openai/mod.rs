//! OpenAI's Chat Completions API, as vLLM, llama.cpp, Ollama and most gateways speak it.

mod cut_prompt;
mod reply;
mod request;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use host_core::{Draft, Fault, Finding, Model, ModelError, OnText, Request};
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::Value;

use self::reply::Assembler;
use crate::endpoint::Endpoint;
use crate::gathering::Gathering;
use crate::{Client, ModelSettings, Survey, sse};

pub(crate) struct OpenAi {
    endpoint: Endpoint,
    settings: ModelSettings,
    /// Ollama caps a reply only by `max_tokens`, which OpenAI's reasoning models refuse.
    refuses_max_tokens: AtomicBool,
}

#[derive(Deserialize)]
struct Listing {
    /// Ollama sends null when it has none.
    data: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    #[serde(flatten)]
    details: Value,
}

/// Where vLLM and SGLang, llama.cpp, and gateways give the window that they serve.
const WINDOW_KEYS: [&str; 4] =
    ["/max_model_len", "/meta/n_ctx", "/context_length", "/context_window"];

impl OpenAi {
    pub(crate) fn new(settings: &ModelSettings, endpoint: Endpoint) -> Result<Self, Fault> {
        settings.reserve(&["model", "messages", "tools", "stream", "n"])?;
        Ok(Self { endpoint, settings: settings.clone(), refuses_max_tokens: false.into() })
    }

    async fn list(&self) -> Result<(Vec<Listed>, Option<Finding>), ModelError> {
        let mut body = self.endpoint.send(self.get("models")).await?;
        let certificate = body.certificate(&self.endpoint.address);
        Ok((body.json::<Listing>().await?.data.unwrap_or_default(), certificate))
    }

    /// Ollama tells only through its own API, on the same server.
    async fn ollama_window(&self) -> Option<u64> {
        let running: Value =
            self.endpoint.send(self.get("../api/ps")).await.ok()?.json().await.ok()?;
        let names = [self.settings.model.clone(), format!("{}:latest", self.settings.model)];
        running["models"]
            .as_array()?
            .iter()
            .find(|model| names.iter().any(|name| model["name"] == *name))?["context_length"]
            .as_u64()
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.endpoint.with_bearer(self.endpoint.client.get(self.endpoint.address.join(path)))
    }
}

#[async_trait]
impl Model for OpenAi {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: &mut OnText<'_>,
    ) -> Result<Draft, ModelError> {
        let has_refused = self.refuses_max_tokens.load(Ordering::Relaxed);
        let cap_key = if has_refused { "max_completion_tokens" } else { "max_tokens" };
        let sent = request::body(&self.settings, request, cap_key)?;
        let bytes_sent = sent.len();
        let post = self.endpoint.with_bearer(self.endpoint.post("chat/completions", sent));
        let mut body = match self.endpoint.send(post).await {
            Err(ModelError::Refused { message, .. })
                if !has_refused && message.contains("'max_completion_tokens' instead") =>
            {
                self.refuses_max_tokens.store(true, Ordering::Relaxed);
                return self.complete(request, on_text).await;
            }
            sent => sent?,
        };
        let mut assembler = Assembler::new(&self.endpoint, Gathering::new(bytes_sent, on_text));
        match body.is_event_stream() {
            true => sse::read(&mut body, &mut assembler).await?,
            false => assembler.whole(&String::from_utf8_lossy(&body.rest().await?))?,
        }
        let draft = assembler.finish()?;
        cut_prompt::check(request, bytes_sent, draft.usage.input_tokens).map(|()| draft)
    }

    async fn window(&self) -> Option<u64> {
        self.survey().await.context_window
    }
}

#[async_trait]
impl Client for OpenAi {
    async fn served_models(&self) -> Result<Vec<String>, ModelError> {
        Ok(self.list().await?.0.into_iter().map(|model| model.id).collect())
    }

    async fn survey(&self) -> Survey {
        let survey = async {
            let (models, certificate) = self.list().await.ok()?;
            // llama.cpp serves its one model under any name.
            let own = models
                .iter()
                .find(|model| model.id == self.settings.model)
                .or(models.first().filter(|_| models.len() == 1));
            let listed = own.and_then(|model| {
                WINDOW_KEYS.iter().find_map(|key| model.details.pointer(key)?.as_u64())
            });
            let is_ollama = models
                .iter()
                .any(|model| model.details["owned_by"] == "library" || model.id.contains(':'));
            let context_window =
                if listed.is_none() && is_ollama { self.ollama_window().await } else { listed };
            Some(Survey { context_window, certificate })
        };
        Survey::from(survey).await
    }
}
