//! OpenAI's Chat Completions API, as vLLM, llama.cpp, Ollama and most gateways speak it.

mod reply;
mod request;

use async_trait::async_trait;
use host_core::{Draft, Fault, Finding, Model, ModelError, Request};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use self::reply::Assembler;
use crate::endpoint::Endpoint;
use crate::{Client, ModelSettings, Survey, sse};

pub(crate) struct OpenAi {
    endpoint: Endpoint,
    settings: ModelSettings,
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
        request::check_extra_body(&settings.extra_body)?;
        Ok(Self { endpoint, settings: settings.clone() })
    }

    async fn list(&self) -> Result<(Vec<Listed>, Option<Finding>), ModelError> {
        let mut body = self.endpoint.send(self.request(Method::GET, "models")).await?;
        let certificate = body.certificate(&self.endpoint.address);
        Ok((body.json::<Listing>().await?.data.unwrap_or_default(), certificate))
    }

    /// Ollama tells only through its own API, on the same server.
    async fn ollama_window(&self) -> Option<u64> {
        let running: Value = self
            .endpoint
            .send(self.request(Method::GET, "../api/ps"))
            .await
            .ok()?
            .json()
            .await
            .ok()?;
        let names = [self.settings.model.clone(), format!("{}:latest", self.settings.model)];
        running["models"]
            .as_array()?
            .iter()
            .find(|model| names.iter().any(|name| model["name"] == *name))?["context_length"]
            .as_u64()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.endpoint.client.request(method, self.endpoint.address.join(path));
        match &self.endpoint.key {
            Some(key) => request.bearer_auth(key.expose()),
            None => request,
        }
    }
}

#[async_trait]
impl Model for OpenAi {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: &mut (dyn for<'text> FnMut(&'text str) + Send),
    ) -> Result<Draft, ModelError> {
        let sent = request::body(&self.settings, request)?;
        let mut assembler = Assembler::new(&self.endpoint, sent.len(), on_text);
        let post =
            self.request(Method::POST, "chat/completions").header(CONTENT_TYPE, "application/json");
        let mut body = self.endpoint.send(post.body(sent)).await?;
        if !body.is_event_stream() {
            return assembler.whole(&String::from_utf8_lossy(&body.rest().await?));
        }
        let mut parser = sse::Parser::default();
        while let Some(piece) = body.next().await? {
            parser.feed(piece.as_ref(), &mut |event| assembler.event(event))?;
            if assembler.is_done() {
                body.drain().await;
                break;
            }
        }
        parser.finish(&mut |event| assembler.event(event))?;
        assembler.finish()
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
        tokio::time::timeout(Survey::PATIENCE, survey).await.ok().flatten().unwrap_or_default()
    }
}
