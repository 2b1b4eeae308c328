//! The body of a request.

use std::borrow::Cow;

use host_core::{Fault, Message, ModelError, Reply, Request, Schema};
use serde::Serialize;
use serde_json::{Map, Value};

use super::reply::REASONING_CONTENT;
use crate::ModelSettings;

/// The keys that `extra_body` may not set.
const OWN_KEYS: [&str; 5] = ["model", "messages", "tools", "stream", "n"];

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Typed<ToolDefinition<'a>>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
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
struct ToolDefinition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Schema,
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

pub(super) fn check_extra_body(extra: &Map<String, Value>) -> Result<(), Fault> {
    match OWN_KEYS.iter().find(|key| extra.contains_key(**key)) {
        Some(key) => Err(Fault::new(
            format!("`extra_body` sets `{key}`, which is the host's to set"),
            "remove it",
        )),
        None => Ok(()),
    }
}

pub(super) fn body(settings: &ModelSettings, request: &Request<'_>) -> Result<Vec<u8>, ModelError> {
    let system = (!request.instructions.is_empty())
        .then_some(WireMessage::System { content: request.instructions });
    let tools = request.tools.iter().map(|tool| ToolDefinition {
        name: tool.name.as_str(),
        description: &tool.description,
        parameters: &tool.input_schema,
    });
    let mut extra = Cow::Borrowed(&settings.extra_body);
    // Servers refuse these in a request with no tools.
    if request.tools.is_empty() {
        extra.to_mut().retain(|key, _| key != "tool_choice" && key != "parallel_tool_calls");
    }
    let is_capped = extra.contains_key("max_tokens") || extra.contains_key("max_completion_tokens");
    let body = Body {
        model: &settings.model,
        messages: system.into_iter().chain(request.messages.iter().map(message)).collect(),
        tools: tools.map(|function| Typed { function }).collect(),
        stream: true,
        stream_options: (!extra.contains_key("stream_options"))
            .then_some(StreamOptions { include_usage: true }),
        max_completion_tokens: request.max_output.filter(|_| !is_capped),
        extra,
    };
    serde_json::to_vec(&body)
        .map_err(|error| ModelError::Refused { message: error.to_string(), status: None })
}

fn message(message: &Message) -> WireMessage<'_> {
    match message {
        Message::User(content) => WireMessage::User { content },
        Message::ToolResult { call_id, content } => {
            WireMessage::Tool { tool_call_id: call_id, content }
        }
        Message::Assistant(Reply { text, reasoning, echo, calls }) => {
            // DeepSeek requires the reasoning behind a call back. Groq, which sends it under another
            // key, refuses it.
            let is_wanted = !calls.is_empty()
                && echo.as_ref().is_some_and(|echo| echo.as_str() == REASONING_CONTENT);
            let calls = calls.iter().map(|call| WireCall {
                id: &call.id,
                function: Invocation {
                    name: call.tool.as_str(),
                    arguments: call.arguments.as_str(),
                },
            });
            WireMessage::Assistant {
                content: text,
                reasoning_content: is_wanted.then_some(reasoning),
                tool_calls: calls.collect(),
            }
        }
    }
}
