//! JSON Schemas from Rust types, with nothing in them that a model would pay for and not use.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

pub fn of_input<T: JsonSchema>() -> String {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    // Some model servers refuse an object that lists no properties.
    schema.ensure_object().entry("properties").or_insert_with(|| serde_json::json!({}));
    schema.as_value().to_string()
}

pub(crate) fn of_output<T: JsonSchema>() -> String {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize()).as_value().to_string()
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.with_transform(RecursiveTransform(slim)).into_generator().into_root_schema_for::<T>()
}

fn slim(schema: &mut Schema) {
    // Some model servers take only objects for schemas, and `true` means the same as `{}`.
    if schema.as_bool() == Some(true) {
        schema.ensure_object();
    }
    schema.remove("title");
    // Formats such as `uint32` are schemars' own, and some validators refuse them.
    let is_numeric = |format: &str| {
        ["int", "uint", "float", "double"].iter().any(|name| format.starts_with(name))
    };
    if schema.get("format").and_then(Value::as_str).is_some_and(is_numeric) {
        schema.remove("format");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
}
