use axum::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::routes::Route;

/// The routes that start something, and so take an `Idempotency-Key`.
const KEYED: [&str; 4] =
    ["/v1/sessions", "/v1/sessions/{id}/messages", "/v1/tools/{name}", "/v1/chat/completions"];

pub(crate) fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>()
}

pub(crate) fn document(routes: &[Route]) -> Value {
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route);
    }
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    let report = json!({"type": "object", "required": ["session", "status", "answer", "reason", "usage"], "properties": {
        "session": text, "reason": text, "answer": {"type": ["string", "null"]},
        "status": {"enum": ["queued", "running", "waiting", "done", "partial", "failed", "cancelled"]},
        "usage": {"type": "object", "properties": {"input_tokens": count, "output_tokens": count, "cached_tokens": count, "cost": {"type": "number"}}},
        "waits": {"type": "array", "items": {"type": "object", "properties": {"id": count, "asked": text, "path": text, "question": {"type": "object"}}}},
    }});
    let error = json!({"type": "object", "properties": {"error": {"type": "object", "properties": {"message": text, "type": text}}}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "agent-host", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": {"Report": report, "Error": error}},
    })
}

fn operation(route: &Route) -> Value {
    let parameter = |name: &str, place: &str, schema: &Value| json!({"name": name, "in": place, "required": place == "path", "schema": schema});
    let text = json!({"type": "string", "minLength": 1});
    let in_path = route
        .path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
        .map(|name| parameter(name, "path", &text));
    let in_query = route
        .query
        .iter()
        .filter_map(|query| query.get("properties")?.as_object())
        .flatten()
        .map(|(name, schema)| parameter(name, "query", schema));
    let is_post = route.method == Method::POST;
    let headers = [
        ("Idempotency-Key", is_post && KEYED.contains(&route.path)),
        ("Last-Event-ID", route.path.ends_with("/events")),
    ];
    let headers = headers
        .into_iter()
        .filter(|(_, is_taken)| *is_taken)
        .map(|(name, _)| parameter(name, "header", &text));
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    let named = |name| content(json!({"$ref": format!("#/components/schemas/{name}")}));
    let mut operation = json!({
        "summary": route.summary,
        "parameters": in_path.chain(in_query).chain(headers).collect::<Vec<_>>(),
        "security": route.role.iter().map(|role| json!({"token": [role]})).collect::<Vec<_>>(),
        "responses": {"2XX": {"description": "Done, or with 202, queued."}, "default": {"description": "Refused. 429 and 503 have Retry-After.", "content": named("Error")}},
    });
    if route.path == "/v1/sessions/{id}" || (is_post && route.path.starts_with("/v1/sessions")) {
        operation["responses"]["2XX"]["content"] = named("Report");
    }
    if let Some(body) = &route.body {
        operation["requestBody"] = json!({"content": content(json!(body))});
    }
    operation
}
