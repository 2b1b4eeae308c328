//! One model server, over HTTP.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use host_core::{Fault, Finding, ModelError, REDACTED, Secret, Size, Source, Span};
use host_net::{Address, Network, Route, certificates};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response};

use crate::{ModelSettings, failure};

/// A stream spends some 200 bytes on each token, so this is far above the longest real reply.
const LARGEST_REPLY: Size = Size::mebibytes(64);

pub(crate) struct Endpoint {
    pub(crate) client: Client,
    pub(crate) address: Address,
    pub(crate) key: Option<Secret>,
    timeout: Span,
    /// Whether a connection may be left from an earlier request.
    is_warm: AtomicBool,
}

impl Endpoint {
    pub(crate) fn new(
        settings: &ModelSettings,
        network: &Network,
        config: &Source,
    ) -> Result<Self, Fault> {
        let route = Route::new(network, settings.ca_file.as_deref(), None, config)?;
        let (address, timeout) = (settings.address()?, settings.timeout());
        let client = route.client([&address].into_iter()).tls_info(true).read_timeout(timeout.0);
        Ok(Self {
            client: host_net::build(client)?,
            address,
            timeout,
            is_warm: AtomicBool::new(false),
            key: settings
                .api_key_env
                .as_deref()
                .map(|name| Secret::from_variable("api_key_env", name))
                .transpose()?,
        })
    }

    /// Sends a request, and sorts any answer but a success into a [`ModelError`].
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Body, ModelError> {
        let spare = request.try_clone().filter(|_| self.is_warm.load(Ordering::Relaxed));
        let response = match (request.send().await, spare) {
            // llama.cpp closes a connection after streaming on it, without saying that it will.
            (Err(error), Some(spare)) if !error.is_connect() && !error.is_timeout() => {
                spare.send().await
            }
            (sent, _) => sent,
        };
        self.is_warm.store(response.is_ok(), Ordering::Relaxed);
        let response = response.map_err(|error| {
            let why = explain(error, self.timeout);
            ModelError::unavailable(format!("cannot reach {}: {why}", self.address))
        })?;
        let status = response.status();
        let mut body = Body { response, received: 0, timeout: self.timeout };
        if status.is_success() {
            return Ok(body);
        }
        let retry_after = host_net::retry_after(body.response.headers());
        // Where the words break off, the status still tells.
        let text = String::from_utf8_lossy(&body.rest().await.unwrap_or_default()).into_owned();
        let (status, should_retry) = (Some(status.as_u16()), body.header("x-should-retry"));
        // OpenAI's and Anthropic's own clients obey this header.
        Err(match (self.failure(status, &text, retry_after), should_retry) {
            (ModelError::Unavailable { message, .. }, Some("false")) => {
                ModelError::Refused { message, status }
            }
            (ModelError::Refused { message, .. }, Some("true")) => {
                ModelError::Unavailable { message, retry_after }
            }
            (error, _) => error,
        })
    }

    pub(crate) fn with_bearer(&self, request: RequestBuilder) -> RequestBuilder {
        self.key.iter().fold(request, |request, key| request.bearer_auth(key.expose()))
    }

    pub(crate) fn post(&self, path: &str, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.client
            .post(self.address.join(path))
            .header(CONTENT_TYPE, "application/json")
            .body(body)
    }

    /// Reads one piece of a reply. One that is mangled on the way may come whole the next time.
    pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(
        &self,
        data: &'a str,
    ) -> Result<T, ModelError> {
        serde_json::from_str(data).map_err(|error| {
            let shown = self.without_key(data);
            let shown = host_core::text::clip(&shown, 200);
            ModelError::unavailable(format!("the reply is not this API's ({error}): {shown}"))
        })
    }

    pub(crate) fn failure(
        &self,
        status: Option<u16>,
        said: &str,
        retry_after: Option<Duration>,
    ) -> ModelError {
        failure::sort(status, &self.without_key(said), retry_after)
    }

    /// A server's complaint may quote the key that it was sent. A stand-in such as `x` is in any text.
    fn without_key(&self, said: &str) -> String {
        self.key
            .as_ref()
            .filter(|key| key.is_distinctive())
            .map_or_else(|| said.to_owned(), |key| said.replace(key.expose(), REDACTED))
    }
}

fn explain(error: reqwest::Error, timeout: Span) -> String {
    match error.is_timeout() && !error.is_connect() {
        true => silence(timeout),
        false => host_net::explain(error),
    }
}

pub(crate) fn silence(timeout: Span) -> String {
    format!("it sent nothing for {timeout}, which is the model's `timeout`")
}

/// A successful response, read a piece at a time up to a limit.
pub(crate) struct Body {
    response: Response,
    received: usize,
    pub(crate) timeout: Span,
}

impl Body {
    pub(crate) fn is_event_stream(&self) -> bool {
        self.header(CONTENT_TYPE.as_str()).is_some_and(|kind| kind.contains("event-stream"))
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, ModelError> {
        let piece = self.response.chunk().await.map_err(|error| {
            ModelError::unavailable(format!(
                "the reply broke off: {}",
                explain(error, self.timeout)
            ))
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
        serde_json::from_slice(&self.rest().await?)
            .map_err(|error| ModelError::refused(format!("the answer is not this API's: {error}")))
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
