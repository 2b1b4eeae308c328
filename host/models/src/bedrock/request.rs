//! The body of a request.

use std::borrow::Cow;

use host_core::{Json, ModelError, Request};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::ModelSettings;
use crate::blocks::{self, Block, Thought, Turn};

/// Other models refuse a request that holds a cache point.
const CACHING_MODELS: [&str; 2] = ["anthropic.claude", "amazon.nova"];
const TOO_OLD: [&str; 4] =
    ["claude-3-haiku", "claude-3-sonnet", "claude-3-opus", "claude-3-5-sonnet"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<ToolConfig<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Content<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(flatten)]
    extra: Cow<'a, Map<String, Value>>,
}

#[derive(Serialize)]
struct ToolConfig<'a> {
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Tool<'a> {
    ToolSpec {
        name: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        description: &'a str,
        input_schema: InputSchema<'a>,
    },
}

#[derive(Serialize)]
struct InputSchema<'a> {
    json: &'a Json,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Content<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Content<'a> {
    Text(Cow<'a, str>),
    #[serde(rename = "reasoningContent")]
    Reasoning(Reasoning),
    ToolUse {
        tool_use_id: Cow<'a, str>,
        name: &'a str,
        input: &'a Json,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Content<'a>>,
    },
    CachePoint {
        r#type: &'static str,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Reasoning {
    ReasoningText { text: String, signature: String },
    RedactedContent(String),
}

pub(super) fn body(settings: &ModelSettings, request: &Request<'_>) -> Result<Vec<u8>, ModelError> {
    let is_among =
        |families: &[&str]| families.iter().any(|family| settings.model.contains(family));
    let caches = is_among(&CACHING_MODELS) && !is_among(&TOO_OLD);
    let mark = |is_wanted: bool| {
        (caches && is_wanted).then_some(Content::CachePoint { r#type: "default" })
    };
    let tools = request.tools.iter().map(|tool| Tool::ToolSpec {
        name: &tool.name,
        description: &tool.description,
        input_schema: InputSchema { json: &tool.parameters },
    });
    let has_system = !request.instructions.trim().is_empty();
    let system = has_system.then(|| Content::Text(request.instructions.into()));
    let messages = blocks::turns(request, &settings.model).into_iter().map(
        |Turn { role, blocks, is_marked }| Message {
            role,
            content: blocks.into_iter().map(content).chain(mark(is_marked)).collect(),
        },
    );
    let mut extra = settings.extra_for(request);
    if let Some(tokens) = settings.cap_for(request)
        && let Some(config) =
            extra.to_mut().entry("inferenceConfig").or_insert(json!({})).as_object_mut()
    {
        config.entry("maxTokens").or_insert(tokens.into());
    }
    let body = Body {
        tool_config: (!request.tools.is_empty()).then(|| ToolConfig { tools: tools.collect() }),
        system: system.into_iter().chain(mark(has_system)).collect(),
        messages: messages.collect(),
        extra,
    };
    serde_json::to_vec(&body).map_err(ModelError::refused)
}

fn content(block: Block<'_>) -> Content<'_> {
    match block {
        Block::Text(text) => Content::Text(text),
        Block::Thought(Thought { text, signature, redacted }) => {
            Content::Reasoning(match redacted.is_empty() {
                true => Reasoning::ReasoningText { text, signature },
                false => Reasoning::RedactedContent(redacted),
            })
        }
        Block::Call { id, name, input } => Content::ToolUse { tool_use_id: id, name, input },
        Block::Result { id, content } => {
            Content::ToolResult { tool_use_id: id, content: vec![Content::Text(content.into())] }
        }
    }
}
