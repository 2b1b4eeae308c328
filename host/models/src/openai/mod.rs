//! OpenAI's Chat Completions API, as vLLM, llama.cpp, Ollama and most gateways speak it.

mod reply;
mod request;

use async_trait::async_trait;
use host_core::{Draft, Fault, Model, ModelError, Request, Source};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use self::reply::Assembler;
use crate::endpoint::Endpoint;
use crate::{ModelSettings, sse};

pub struct OpenAi {
    endpoint: Endpoint,
    settings: ModelSettings,
}

/// A model that a server offers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ServedModel {
    pub id: String,
}

impl OpenAi {
    /// Reads the key and the CA file, and contacts nothing.
    pub fn new(settings: &ModelSettings, config: &Source) -> Result<Self, Fault> {
        request::check_extra_body(&settings.extra_body)?;
        Ok(Self { endpoint: Endpoint::new(settings, config)?, settings: settings.clone() })
    }

    pub async fn served_models(&self) -> Result<Vec<ServedModel>, ModelError> {
        #[derive(Deserialize)]
        struct List {
            // Ollama sends null when it has none.
            data: Option<Vec<ServedModel>>,
        }
        let body = self.endpoint.send(self.request(Method::GET, "models")).await?.rest().await?;
        let list: List = serde_json::from_slice(&body).map_err(|error| ModelError::Refused {
            message: format!("the answer is not a list of models: {error}"),
            status: None,
        })?;
        Ok(list.data.unwrap_or_default())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.endpoint.client.request(method, self.endpoint.address.join(path));
        match &self.endpoint.key {
            Some(key) => request.bearer_auth(key),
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
