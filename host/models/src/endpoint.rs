//! One model server, over HTTP.

use std::time::Duration;

use host_core::{Fault, ModelError, Size, Source};
use host_net::Address;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response};

use crate::{ModelSettings, failure};

/// A stream spends some 200 bytes on each token, so this is far above the longest real reply.
const LARGEST_REPLY: Size = Size::mebibytes(64);

pub(crate) struct Endpoint {
    pub(crate) client: Client,
    pub(crate) address: Address,
    pub(crate) key: Option<String>,
}

impl Endpoint {
    pub(crate) fn new(settings: &ModelSettings, config: &Source) -> Result<Self, Fault> {
        let ca_file = settings.ca_file.as_ref().map(|path| config.resolve(path));
        Ok(Self {
            client: host_net::build(host_net::client_for(&settings.base_url, ca_file.as_deref())?)?,
            address: settings.base_url.clone(),
            key: settings.api_key_env.as_deref().map(read_key).transpose()?,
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
        self.key.as_ref().map_or_else(|| said.to_owned(), |key| said.replace(key, "[secret]"))
    }
}

fn read_key(variable: &str) -> Result<String, Fault> {
    let is_a_name =
        variable.len() <= 64 && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_a_name {
        let fix = "put the key in a variable, and give that variable's name";
        return Err(Fault::new("`api_key_env` is not the name of an environment variable", fix));
    }
    let key = std::env::var(variable).ok().map(|key| key.trim().to_owned());
    key.filter(|key| !key.is_empty()).ok_or_else(|| {
        let message =
            format!("the variable {variable}, which should hold the model's key, is not set");
        Fault::new(message, format!("export {variable}=…"))
    })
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

    /// Reads to the end, so that the connection can be used again, unless the server dawdles.
    pub(crate) async fn drain(&mut self) {
        drop(tokio::time::timeout(Duration::from_millis(50), self.rest()).await);
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }
}
