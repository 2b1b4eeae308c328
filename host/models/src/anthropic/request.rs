//! The body of a request.

use std::borrow::Cow;

use host_core::{Json, ModelError, Request};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::ModelSettings;
use crate::blocks::{self, Block, Thought, Turn};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Marked<'a>; 1]>,
    messages: Vec<Message<'a>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(flatten)]
    extra: Cow<'a, Map<String, Value>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Json,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheControl {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: Cow<'a, str> },
    Thinking { thinking: String, signature: String },
    RedactedThinking { data: String },
    ToolUse { id: Cow<'a, str>, name: &'a str, input: &'a Json },
    ToolResult { tool_use_id: Cow<'a, str>, content: &'a str },
}

pub(super) fn body(settings: &ModelSettings, request: &Request<'_>) -> Result<Vec<u8>, ModelError> {
    let tools = request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.parameters,
    });
    let system = Marked {
        content: Content::Text { text: request.instructions.into() },
        cache_control: Some(CacheControl::Ephemeral),
    };
    let extra = settings.extra_for(request);
    let body = Body {
        model: &settings.model,
        tools: tools.collect(),
        system: (!request.instructions.trim().is_empty()).then_some([system]),
        messages: blocks::turns(request, &settings.model).into_iter().map(message).collect(),
        stream: true,
        max_tokens: settings.cap_for(request),
        extra,
    };
    serde_json::to_vec(&body).map_err(ModelError::refused)
}

fn message(Turn { role, blocks, is_marked }: Turn<'_>) -> Message<'_> {
    let unmarked = |block| Marked { content: content(block), cache_control: None };
    let mut content: Vec<_> = blocks.into_iter().map(unmarked).collect();
    if let Some(last) = content.last_mut().filter(|_| is_marked) {
        last.cache_control = Some(CacheControl::Ephemeral);
    }
    Message { role, content }
}

fn content(block: Block<'_>) -> Content<'_> {
    match block {
        Block::Text(text) => Content::Text { text },
        Block::Thought(Thought { text, signature, redacted }) if redacted.is_empty() => {
            Content::Thinking { thinking: text, signature }
        }
        Block::Thought(thought) => Content::RedactedThinking { data: thought.redacted },
        Block::Call { id, name, input } => Content::ToolUse { id, name, input },
        Block::Result { id, content } => Content::ToolResult { tool_use_id: id, content },
    }
}
