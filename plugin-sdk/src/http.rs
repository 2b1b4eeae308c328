//! HTTP requests to a granted server. The host adds the slot's secrets, and follows no redirect.
//!
//! ```no_run
//! # fn main() -> host_sdk::Result<()> {
//! let open: Vec<u64> = host_sdk::http::get("api", "/tickets").query("state", "open").send()?.json()?;
//! # Ok(())
//! # }
//! ```

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::bindings::agent_host::plugin::http_grants::Server;
use crate::{Error, ErrorKind, Result, imports};

const NOT_IN_A_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'{')
    .add(b'}')
    .add(b'|')
    .add(b'^');
const NOT_IN_A_PART: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The servers that the operator has granted.
pub fn granted() -> Vec<Server> {
    imports::http_grants::granted()
}

/// Makes any text safe to stand as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, NOT_IN_A_PART).to_string()
}

/// A GET of a path after the slot's granted address.
pub fn get(slot: &str, path: &str) -> Request {
    request("GET", slot, path)
}

/// A POST to a path after the slot's granted address.
pub fn post(slot: &str, path: &str) -> Request {
    request("POST", slot, path)
}

/// `path` follows the slot's first address, unless it is a whole address itself.
pub fn request(method: &str, slot: &str, path: &str) -> Request {
    Request {
        method: method.to_uppercase(),
        slot: slot.to_owned(),
        path: path.to_owned(),
        headers: Vec::new(),
        body: Ok(Vec::new()),
    }
}

/// A request that is being put together.
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    slot: String,
    path: String,
    headers: Vec<(String, String)>,
    body: Result<Vec<u8>>,
}

impl Request {
    /// Adds a parameter, which is escaped.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        self.path += &format!("{separator}{}={}", escape(name), escape(&value.to_string()));
        self
    }

    /// Adds a header. Secrets are the host's to add.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_lowercase(), value.to_owned()));
        self
    }

    /// Sends these bytes as they are.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Ok(body.into()), ..self }
    }

    /// Sends a value as JSON, with that content type.
    pub fn json(self, body: &impl Serialize) -> Self {
        let request = Self { body: serde_json::to_vec(body).map_err(Error::from), ..self };
        let is_typed = request.headers.iter().any(|(name, _)| name == "content-type");
        if is_typed { request } else { request.header("content-type", "application/json") }
    }

    /// Any status is a response. An error means that there was none.
    pub fn send(self) -> Result<Response> {
        let url = if ["http://", "https://"].iter().any(|scheme| self.path.starts_with(scheme)) {
            self.path
        } else {
            let address = imports::address(&self.slot).ok_or_else(|| {
                Error::denied(format_args!(
                    "that takes `http.{}` in the plugin's needs and in its grants",
                    self.slot
                ))
            })?;
            let separator =
                if self.path.is_empty() || self.path.starts_with(['/', '?']) { "" } else { "/" };
            format!("{address}{separator}{}", self.path)
        };
        let url = utf8_percent_encode(url.split('#').next().unwrap_or_default(), NOT_IN_A_URL)
            .to_string();
        imports::send(&self.method, &url, &self.headers, &self.body?)
    }
}

/// What a server answered, with any status.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "the server may have refused: call `success()`, or look at `status`"]
pub struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    /// The first of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(found, _)| found.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// The body of a success, as text.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8(self.success()?.body)?)
    }

    /// The body of a success, parsed.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_slice(&self.success()?.body)?)
    }

    /// Turns any status but a success into the kind of error that it means.
    pub fn success(self) -> Result<Self> {
        let kind = match self.status {
            200..300 => return Ok(self),
            400 | 422 => ErrorKind::InvalidInput,
            401 | 403 => ErrorKind::Denied,
            404 | 410 => ErrorKind::NotFound,
            408 | 504 => ErrorKind::Timeout,
            429 | 502 | 503 => ErrorKind::Unavailable,
            _ => ErrorKind::Failed,
        };
        let said: String = String::from_utf8_lossy(&self.body).chars().take(500).collect();
        Err(Error::new(kind, format_args!("the server answered {}: {}", self.status, said.trim())))
    }
}
