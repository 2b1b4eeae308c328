//! Replay, evals and releases.

mod cases;
mod evals;
mod example;
mod releases;
mod replay;

use serde_json::Value;

/// The text of a request's first message from its user.
fn asked(request: &Value) -> &str {
    let mut messages = request["messages"].as_array().unwrap().iter();
    messages.find(|message| message["role"] == "user").unwrap()["content"].as_str().unwrap()
}

/// The text of the last result, if the request ends with one.
fn result(request: &Value) -> Option<&str> {
    request["messages"].as_array()?.last().filter(|message| message["role"] == "tool")?["content"]
        .as_str()
}
