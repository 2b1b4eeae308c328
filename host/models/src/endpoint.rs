//! One model server, over HTTP.

use std::time::Duration;

use host_core::{Fault, Finding, ModelError, REDACTED, Secret, Size, Source};
use host_net::{Address, Network, Route, certificates};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response};

use crate::{ModelSettings, failure};

/// A stream spends some 200 bytes on each token, so this is far above the longest real reply.
const LARGEST_REPLY: Size = Size::mebibytes(64);

pub(crate) struct Endpoint {
    pub(crate) client: Client,
    pub(crate) address: Address,
    pub(crate) key: Option<Secret>,
}

impl Endpoint {
    pub(crate) fn new(
        settings: &ModelSettings,
        network: &Network,
        config: &Source,
    ) -> Result<Self, Fault> {
        let route = Route::new(network, settings.ca_file.as_deref(), None, config)?;
        Ok(Self {
            client: host_net::build(route.client([&settings.base_url].into_iter()).tls_info(true))?,
            address: settings.base_url.clone(),
            key: settings
                .api_key_env
                .as_deref()
                .map(|name| Secret::from_variable("api_key_env", name))
                .transpose()?,
        })
    }

    /// Sends a request, and sorts any answer but a success into a [`ModelError`].
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Body, ModelError> {
        let spare = request.try_clone();
        let response = match (request.send().await, spare) {
            // llama.cpp closes a connection after streaming on it, without saying that it will.
            (Err(error), Some(spare)) if !error.is_connect() => spare.send().await,
            (sent, _) => sent,
        };
        let response = response.map_err(|error| {
            ModelError::unavailable(format!(
                "cannot reach {}: {}",
                self.address,
                host_net::explain(error)
            ))
        })?;
        let status = response.status();
        let mut body = Body { response, received: 0 };
        if status.is_success() {
            return Ok(body);
        }
        let seconds = body.header(RETRY_AFTER.as_str()).and_then(|seconds| seconds.parse().ok());
        let retry_after = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let text = String::from_utf8_lossy(&body.rest().await?).into_owned();
        Err(self.failure(Some(status.as_u16()), &text, retry_after))
    }

    pub(crate) fn failure(
        &self,
        status: Option<u16>,
        said: &str,
        retry_after: Option<Duration>,
    ) -> ModelError {
        failure::sort(status, &self.without_key(said), retry_after)
    }

    /// A server's complaint may quote the key that it was sent.
    pub(crate) fn without_key(&self, said: &str) -> String {
        self.key
            .as_ref()
            .map_or_else(|| said.to_owned(), |key| said.replace(key.expose(), REDACTED))
    }
}

/// A successful response, read a piece at a time up to a limit.
pub(crate) struct Body {
    response: Response,
    received: usize,
}

impl Body {
    pub(crate) fn is_event_stream(&self) -> bool {
        self.header(CONTENT_TYPE.as_str()).is_some_and(|kind| kind.contains("event-stream"))
    }

    pub(crate) async fn next(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, ModelError> {
        let piece = self.response.chunk().await.map_err(|error| {
            ModelError::unavailable(format!("the reply broke off: {}", host_net::explain(error)))
        })?;
        self.received += piece.as_ref().map_or(0, |piece| piece.len());
        if self.received > LARGEST_REPLY.0 {
            return Err(ModelError::Garbled(format!(
                "the reply is over the limit of {LARGEST_REPLY}"
            )));
        }
        Ok(piece)
    }

    pub(crate) async fn rest(&mut self) -> Result<Vec<u8>, ModelError> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next().await? {
            bytes.extend_from_slice(piece.as_ref());
        }
        Ok(bytes)
    }

    pub(crate) async fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, ModelError> {
        serde_json::from_slice(&self.rest().await?).map_err(|error| ModelError::Refused {
            message: format!("the answer is not this API's: {error}"),
            status: None,
        })
    }

    pub(crate) fn certificate(&self, address: &Address) -> Option<Finding> {
        certificates::expiry_of_server(&address.to_string(), &self.response)
    }

    /// Reads to the end, so that the connection can be used again, unless the server dawdles.
    pub(crate) async fn drain(&mut self) {
        drop(tokio::time::timeout(Duration::from_millis(50), self.rest()).await);
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }
}
