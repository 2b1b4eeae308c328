//! Requests to whichever servers the operator grants.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};
use host_sdk::http::{self, Request};
use host_sdk::{ErrorKind, Result, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

host_sdk::plugin!(servers, get, query, send);

/// The most of a body in one answer, in bytes.
const SHOWN: usize = 32 << 10;

/// The headers that say something about what to do next.
const TELLING_HEADERS: [&str; 4] = ["location", "link", "retry-after", "etag"];

#[derive(Serialize, JsonSchema)]
struct Reply {
    status: u16,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    /// Parsed where it is JSON, and otherwise text.
    body: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    Post,
    Put,
    Patch,
    Delete,
}

/// Lists the servers that can be called.
#[tool(read)]
fn servers() -> Result<BTreeMap<String, String>> {
    Ok(http::granted().into_iter().map(|server| (server.slot, server.description)).collect())
}

/// Makes a GET request.
#[tool(read)]
fn get(
    /// A path on the server, or a whole address.
    url: String,
    /// Needed where there are several.
    server: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    offset: Option<usize>,
) -> Result<Reply> {
    fetch(begin("GET", &url, server, headers)?, Some(offset.unwrap_or(0)))
}

/// Makes a POST request that only reads, such as a search, where the server allows one.
#[tool(read)]
fn query(url: String, body: Value, server: Option<String>, offset: Option<usize>) -> Result<Reply> {
    fetch(with_body(begin("POST", &url, server, None)?, body), Some(offset.unwrap_or(0)))
}

/// Makes a request that changes something.
#[tool(once)]
fn send(
    method: Method,
    url: String,
    /// A string is sent as it is, and anything else as JSON.
    body: Option<Value>,
    server: Option<String>,
    headers: Option<BTreeMap<String, String>>,
) -> Result<Reply> {
    let request = begin(&format!("{method:?}"), &url, server, headers)?
        .header("idempotency-key", &host_sdk::idempotency_key());
    fetch(body.into_iter().fold(request, with_body), None)
}

fn begin(
    method: &str,
    url: &str,
    server: Option<String>,
    headers: Option<BTreeMap<String, String>>,
) -> Result<Request> {
    let slot = match url.starts_with("http://") || url.starts_with("https://") {
        true => String::new(),
        false => host_sdk::choose(http::granted(), |server| &server.slot, server.as_deref())?.slot,
    };
    Ok(headers
        .iter()
        .flatten()
        .fold(http::request(method, &slot, url), |request, (name, value)| {
            request.header(name, value)
        }))
}

fn with_body(request: Request, body: Value) -> Request {
    match body {
        Value::String(text) => request.body(text),
        json => request.json(&json),
    }
}

/// `offset` is `None` for a request that must not be made again to see the rest.
fn fetch(request: Request, offset: Option<usize>) -> Result<Reply> {
    let mut response = request.send()?;
    if response.status >= 400 {
        // A gateway that gives up says nothing of what the server behind it did.
        let is_in_doubt = offset.is_none() && response.status == 502;
        response = response.success().map_err(|error| {
            if is_in_doubt { host_sdk::Error { kind: ErrorKind::Timeout, ..error } } else { error }
        })?;
    }
    let charset = response
        .header("content-type")
        .and_then(|kind| kind.split_once("charset="))
        .and_then(|(_, rest)| rest.split([';', '"']).find(|label| !label.is_empty()));
    let encoding = charset.and_then(|label| Encoding::for_label(label.as_bytes())).unwrap_or(UTF_8);
    let (text, _, is_malformed) = encoding.decode(&response.body);
    let start = text.floor_char_boundary(offset.unwrap_or(0));
    let end = text.floor_char_boundary(start + SHOWN);
    let garbled = is_malformed.then(|| {
        format!("the body's {} bytes are not all {} text", response.body.len(), encoding.name())
    });
    let cut = match offset {
        _ if end == text.len() => None,
        Some(_) => Some(format!("the body has {} bytes: repeat with offset={end}", text.len())),
        None => Some(format!("the body has {} bytes, and the rest is left out", text.len())),
    };
    // JSON with a number that parsing would round stays text.
    let is_exact = text[start..end]
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .all(|digits| digits.len() <= 16 || digits.parse::<u64>().is_ok());
    let whole = (start == 0 && end == text.len() && is_exact)
        .then(|| serde_json::from_str(&text).ok())
        .flatten();
    let headers = TELLING_HEADERS
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), response.header(name)?.to_owned())));
    Ok(Reply {
        status: response.status,
        headers: headers.collect(),
        body: whole.unwrap_or_else(|| text[start..end].into()),
        more: garbled.into_iter().chain(cut).reduce(|garbled, cut| format!("{garbled}; {cut}")),
    })
}
