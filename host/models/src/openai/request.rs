//! The body of a request.

use std::borrow::Cow;

use host_core::{Json, Message, ModelError, Offer, Reply, Request};
use serde::Serialize;
use serde_json::{Map, Value};

use super::reply::{REASONING, REASONING_CONTENT};
use crate::ModelSettings;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Typed<&'a Offer>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,

    #[serde(flatten)]
    extra: Cow<'a, Map<String, Value>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<WireCall<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Typed<T> {
    function: T,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireCall<'a> {
    id: &'a str,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn body(
    settings: &ModelSettings,
    request: &Request<'_>,
    cap_key: &str,
) -> Result<Vec<u8>, ModelError> {
    let system = (!request.instructions.is_empty())
        .then_some(WireMessage::System { content: request.instructions });
    let mut extra = settings.extra_for(request);
    if let Some(tokens) = settings.cap_for(request) {
        extra.to_mut().insert(cap_key.to_owned(), tokens.into());
    }
    let body = Body {
        model: &settings.model,
        messages: system.into_iter().chain(request.messages.iter().map(message)).collect(),
        tools: request.tools.iter().map(|function| Typed { function }).collect(),
        stream: true,
        stream_options: (!extra.contains_key("stream_options"))
            .then_some(StreamOptions { include_usage: true }),

        extra,
    };
    serde_json::to_vec(&body).map_err(ModelError::refused)
}

fn message(message: &Message) -> WireMessage<'_> {
    match message {
        Message::User(content) => WireMessage::User { content },
        Message::ToolResult { call_id, content } => {
            WireMessage::Tool { tool_call_id: call_id, content }
        }
        Message::Assistant(Reply { text, reasoning, echo, calls }) => {
            // The reasoning behind a call goes back under the key that it came under.
            let key = echo.as_ref().filter(|_| !calls.is_empty()).map(Json::as_str);
            let calls = calls.iter().map(|call| WireCall {
                id: &call.id,
                function: Invocation {
                    name: call.tool.as_str(),
                    arguments: call.arguments.as_str(),
                },
            });
            WireMessage::Assistant {
                content: text,
                reasoning_content: (key == Some(REASONING_CONTENT)).then_some(reasoning),
                reasoning: (key == Some(REASONING)).then_some(reasoning),
                tool_calls: calls.collect(),
            }
        }
    }
}
