//! Tools and outcomes in MCP's terms.

use std::sync::Arc;

use host_core::{Effect, Outcome, ToolSpec};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

/// How a tool's value travels. Clients before protocol 2026-07-28 take only objects as structured results.
enum Form {
    /// Sending it twice would gain nothing.
    Text,
    Object,
    /// As `{"result": …}`.
    Wrapped,
}

fn form(spec: &ToolSpec) -> Form {
    match spec.output_schema.value()["type"].as_str() {
        Some("string") => Form::Text,
        Some("object") => Form::Object,
        _ => Form::Wrapped,
    }
}

pub(crate) fn tool(spec: &ToolSpec) -> Tool {
    let object =
        |schema: Value| Arc::new(serde_json::from_value::<JsonObject>(schema).unwrap_or_default());
    let annotations = match spec.effect {
        Effect::Read => ToolAnnotations::new().read_only(true),
        effect => ToolAnnotations::new()
            .read_only(false)
            .destructive(true)
            .idempotent(effect == Effect::Idempotent),
    };
    let tool = Tool::new(
        spec.name.to_string(),
        spec.description.clone(),
        object(spec.input_schema.value().clone()),
    )
    .annotate(annotations);
    let mut output = spec.output_schema.value().clone();
    match form(spec) {
        Form::Text => return tool,
        Form::Object => {}
        Form::Wrapped => {
            // References start at the root, so that is where their targets must stay.
            let definitions = output.as_object_mut().and_then(|schema| schema.remove("$defs"));
            output = json!({"type": "object", "properties": {"result": output}});
            definitions.into_iter().for_each(|definitions| output["$defs"] = definitions);
        }
    }
    // "Nothing matched" is no error, so it too must fit the schema: it comes as `{}`.
    output.as_object_mut().map(|schema| schema.remove("required"));
    tool.with_raw_output_schema(object(output))
}

/// `literal` makes a block of a JSON string, where the transport has a quicker way to send one.
pub(crate) fn result(
    spec: &ToolSpec,
    outcome: &Outcome,
    literal: Option<impl Fn(&host_core::Json) -> ContentBlock>,
) -> CallToolResult {
    let (text, structured) = match (outcome, form(spec)) {
        (Outcome::Error(error), _) => return failure(error),
        (Outcome::NoMatch(what), Form::Text) => (format!("Nothing matched: {what}"), None),
        (Outcome::NoMatch(what), _) => (format!("Nothing matched: {what}"), Some(json!({}))),
        // The gate has checked that it is a string.
        (Outcome::Value(value), Form::Text) if let Some(block) = literal => {
            return CallToolResult::success(vec![block(value)]);
        }
        (Outcome::Value(value), Form::Text) => (value.plain().into_owned(), None),
        (Outcome::Value(value), Form::Object) => (value.to_string(), value.parse().ok()),
        (Outcome::Value(value), Form::Wrapped) => (
            value.plain().into_owned(),
            value.parse::<Value>().ok().map(|value| json!({"result": value})),
        ),
    };
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = structured;
    result
}

pub(crate) fn failure(why: &impl ToString) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(why.to_string())])
}
