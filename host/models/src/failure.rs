//! Sorts a server's complaint by what can be done about it.
//!
//! The status misleads: a full context comes as 400, as 500 and inside a 200 stream, and a throttle
//! may speak of tokens. So the words are read first.

use std::time::Duration;

use host_core::{ModelError, text};
use serde_json::Value;

const SPENT: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "credit balance",
    "arrearage",
    "billing details",
];
/// Anthropic's monthly cap, which comes as a throttle.
const CAPPED: &[&str] = &["enforced_spend_limit_reached"];
const THROTTLED: &[&str] = &["rate_limit", "rate limit", "throttl", "per minute", "overloaded"];
const OVERFLOW: &[&str] = &[
    "context length",
    "context_length",
    "context size",
    "context_size",
    "context window",
    "context limit",
    "maximum model length",
    "max_model_len",
    "range of input length",
    "prompt is too long",
    "input is too long",
    "prompt too long",
    "reduce the length",
    "too many input tokens",
    "exceeds the maximum number of tokens",
    "request_too_large",
    "too many total text bytes",
    "input tokens exceeded",
    "`inputs` tokens + `max_new_tokens`",
];
/// llama.cpp's words for a call in the history, which no retry changes.
const BAD_HISTORY: &[&str] = &["failed to parse tool call arguments as json"];
const GARBLED: &[&str] = &[
    "error parsing tool call",
    "failed to parse input at pos",
    "tool_use_failed",
    "failed to call a function",
    "invalid sequence as part of tooluse",
];
const LOADING: &[&str] = &[
    "loading model",
    "model is loading",
    "currently loading",
    "modelnotready",
    "model is not ready",
];
/// These come as 500 from servers that are not set up for tools.
const NO_TOOLS: &[&str] = &["--jinja", "--enable-auto-tool-choice", "does not support tools"];

/// `status` is `None` for an error inside a successful response.
pub(crate) fn sort(status: Option<u16>, said: &str, retry_after: Option<Duration>) -> ModelError {
    let parsed: Value = serde_json::from_str(said).unwrap_or_default();
    let outer = parsed.get(0).unwrap_or(&parsed);
    let error = outer.get("error").unwrap_or(outer);
    let code =
        error.get("code").and_then(|code| code.as_u64().or_else(|| code.as_str()?.parse().ok()));
    let status = status
        .or(code.and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code)))
        .or_else(|| status_of_type(error.get("type")?.as_str()?));
    let words =
        ["message", "detail", "Message"].iter().find_map(|key| error.get(key)).unwrap_or(error);
    let words = text::clip(words.as_str().unwrap_or(said).trim(), 500);
    let message = match status {
        Some(status) => format!("the server answered {status}: {words}"),
        None => format!("the server reported an error: {words}"),
    };

    let said = said.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let is_throttled = mentions(THROTTLED);
    match status {
        // First, because it quotes the model, whose words may be any of the others.
        _ if mentions(GARBLED) => ModelError::Garbled(words.into_owned()),
        _ if (mentions(SPENT) && !is_throttled)
            || [CAPPED, BAD_HISTORY, NO_TOOLS].into_iter().any(mentions) =>
        {
            ModelError::Refused { message, status }
        }
        None | Some(429 | 503) if mentions(LOADING) => ModelError::Loading(message),
        Some(429) => ModelError::Unavailable { message, retry_after },
        _ if mentions(OVERFLOW) || status == Some(413) => ModelError::Overflow(words.into_owned()),
        Some(501 | 505) => ModelError::Refused { message, status },
        None | Some(408 | 409 | 424 | 425 | 500..) => {
            ModelError::Unavailable { message, retry_after }
        }
        Some(_) if is_throttled => ModelError::Unavailable { message, retry_after },
        Some(_) => ModelError::Refused { message, status },
    }
}

/// An error inside a stream has only its type to say that repeating the request will not help.
fn status_of_type(name: &str) -> Option<u16> {
    match name {
        "invalid_request_error" | "validationException" => Some(400),
        "authentication_error" => Some(401),
        "permission_error" => Some(403),
        "not_found_error" => Some(404),
        _ => None,
    }
}
