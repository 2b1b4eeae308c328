//! Tools and outcomes in MCP's terms.

use std::sync::Arc;

use host_core::{Effect, Outcome, ToolSpec};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolResult, ContentBlock, JsonObject, ProtocolVersion, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use serde_json::{Value, json};

/// Whether the request is of protocol 2026-07-28 or later, where no connection holds any state.
pub(crate) fn is_stateless(context: &RequestContext<RoleServer>) -> bool {
    context
        .protocol_version()
        .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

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
    let output = spec.output_schema.value().clone();
    match form(spec) {
        Form::Text => tool,
        Form::Object => tool.with_raw_output_schema(object(or_empty(output))),
        Form::Wrapped => tool.with_raw_output_schema(object(wrapped(output))),
    }
}

/// "Nothing matched" is no error, so it too must fit the schema: it comes as `{}`.
fn or_empty(mut schema: Value) -> Value {
    const MAY_REFUSE_EMPTY: [&str; 9] =
        ["$ref", "allOf", "anyOf", "const", "enum", "if", "minProperties", "not", "oneOf"];

    if MAY_REFUSE_EMPTY.iter().any(|keyword| schema.get(keyword).is_some()) {
        return nest(
            schema,
            json!({"type": "object", "anyOf": [{}, {"maxProperties": 0}]}),
            "/anyOf/0",
        );
    }
    schema.as_object_mut().map(|schema| schema.remove("required"));
    schema
}

fn wrapped(schema: Value) -> Value {
    nest(schema, json!({"type": "object", "properties": {"result": {}}}), "/properties/result")
}

/// Puts `inner` at `place` in `outer`, with its references still leading where they did. The schema `true` is left as the `{}` there.
fn nest(mut inner: Value, mut outer: Value, place: &str) -> Value {
    fn rebase(schema: &mut Value, place: &str) {
        if let Some(Value::String(target)) = schema.get_mut("$ref")
            && (target == "#" || target.starts_with("#/"))
        {
            target.insert_str(1, place);
        }
        match schema {
            Value::Object(parts) => parts.values_mut().for_each(|part| rebase(part, place)),
            Value::Array(parts) => parts.iter_mut().for_each(|part| rebase(part, place)),
            _ => {}
        }
    }
    let Some(keywords) = inner.as_object_mut() else { return outer };
    for of_the_root in ["$schema", "$id"] {
        keywords.remove(of_the_root).into_iter().for_each(|value| outer[of_the_root] = value);
    }
    rebase(&mut inner, place);
    outer.pointer_mut(place).map(|slot| std::mem::replace(slot, inner));
    outer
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

#[cfg(test)]
mod tests {
    use host_core::Schema;

    use super::*;

    #[test]
    fn a_published_schema_takes_the_tools_values_and_nothing_matched() {
        let draft_7 = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "array",
            "items": {"$ref": "#/definitions/n"}, "definitions": {"n": {"type": "integer"}}});
        let either = json!({"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
        let cases = [
            (
                wrapped(json!({"type": "array", "items": {"$ref": "#"}})),
                json!({"result": [[]]}),
                json!({"result": [1]}),
            ),
            (wrapped(draft_7), json!({"result": [1]}), json!({"result": ["1"]})),
            (wrapped(json!(true)), json!({"result": 1}), json!(1)),
            (or_empty(either), json!({"a": 1}), json!({"c": 1})),
        ];
        for (published, good, bad) in cases {
            let schema = Schema::new(published.clone()).unwrap();
            assert_eq!(
                [good, json!({}), bad].map(|value| schema.check(&value).is_ok()),
                [true, true, false],
                "{published}"
            );
        }
    }
}
