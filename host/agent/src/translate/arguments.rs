//! A call's arguments, from text to an object that has a chance of fitting its schema.

use host_context::{Handle, History};
use serde_json::{Map, Value};

/// Reads one JSON object. The error reads on from "the arguments".
pub(super) fn parse(written: &str) -> Result<Value, &'static str> {
    let written = without_fence(written);
    let values = read_all(written)
        .or_else(|_| read_all(&tidy(written)))
        .map_err(|_| "are not valid JSON")?;
    // Some servers send an empty placeholder before the real arguments, or send those twice.
    let is_placeholder =
        |value: &Value| value.is_null() || value.as_object().is_some_and(Map::is_empty);
    let mut values: Vec<_> = values.into_iter().filter(|value| !is_placeholder(value)).collect();
    values.dedup();
    match (values.pop(), values.is_empty()) {
        (None, _) => Ok(Map::new().into()),
        (Some(object @ Value::Object(_)), true) => Ok(object),
        (Some(Value::String(encoded)), true) => parse(&encoded),
        (Some(_), _) => Err("must be exactly one JSON object"),
    }
}

/// Reads a final answer. Where a string is wanted, it need not stand in quotes.
pub(super) fn parse_answer(written: &str, schema: &Value) -> Option<Value> {
    let json = without_fence(written);
    let parsed: Option<Value> =
        serde_json::from_str(json).or_else(|_| serde_json::from_str(&tidy(json))).ok();
    let wants_text =
        schema.get("type").is_some_and(|name| name == "string") || schema.get("enum").is_some();
    let is_meant = |value: &Value| !wants_text || allows(schema, type_name(value));
    parsed.filter(is_meant).or_else(|| wants_text.then(|| written.into()))
}

/// Puts in each handle's place its value, as text where the schema takes nothing else.
pub(super) fn expand(value: &mut Value, schema: &Value, history: &History) -> Result<(), String> {
    let part =
        |key: &str| alternatives(schema).find_map(|schema| schema.get(key)).unwrap_or(&Value::Null);
    match value {
        Value::String(text) if let Some((handle, pointer)) = Handle::parse(text) => {
            *value = history.lookup(handle, pointer)?;
            if !allows(schema, type_name(value)) && allows(schema, "string") {
                *value = value.to_string().into();
            }
            coerce(value, schema);
            Ok(())
        }
        Value::Object(fields) => fields
            .iter_mut()
            .try_for_each(|(name, field)| expand(field, &part("properties")[name], history)),
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| expand(item, part("items"), history))
        }
        _ => Ok(()),
    }
}

/// The inside of a text that is one code fence, and any other text as it is.
pub(super) fn without_fence(text: &str) -> &str {
    let text = text.trim();
    match text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) {
        Some(inside) => {
            inside.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_').trim()
        }
        None => text,
    }
}

fn read_all(text: &str) -> serde_json::Result<Vec<Value>> {
    serde_json::Deserializer::from_str(text).into_iter().collect()
}

/// Drops trailing commas, and escapes the line breaks and tabs that stand raw in strings.
fn tidy(text: &str) -> String {
    let mut tidied = String::with_capacity(text.len());
    let (mut in_string, mut escaped) = (false, false);
    for (position, character) in text.char_indices() {
        match character {
            '\n' if in_string => tidied.push_str("\\n"),
            '\r' if in_string => tidied.push_str("\\r"),
            '\t' if in_string => tidied.push_str("\\t"),
            ',' if !in_string && text[position + 1..].trim_start().starts_with(['}', ']']) => {}
            _ => tidied.push(character),
        }
        in_string ^= character == '"' && !escaped;
        escaped = in_string && character == '\\' && !escaped;
    }
    tidied
}

/// Gives each value the type that its schema asks for, wherever nothing is lost by that.
pub(super) fn coerce(value: &mut Value, schema: &Value) {
    if let Value::String(text) = value
        && !allows(schema, "string")
        && let Ok(meant) = serde_json::from_str::<Value>(text.trim())
            .or_else(|_| serde_json::from_str(&python_word(text)))
        && allows(schema, type_name(&meant))
        && is_exact(&meant, text)
    {
        *value = meant;
    }
    let part = |key: &str| alternatives(schema).find_map(|schema| schema.get(key));
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let Some(schema) = part("properties").and_then(|properties| properties.get(name))
            else {
                return true;
            };
            coerce(field, schema);
            let is_required = part("required")
                .and_then(Value::as_array)
                .is_some_and(|names| names.iter().any(|n| n == name));
            !field.is_null() || is_required || allows(schema, "null")
        }),
        Value::Array(items) => {
            if let Some(schema) = part("items") {
                items.iter_mut().for_each(|item| coerce(item, schema));
            }
        }
        // JSON Schema counts 3.0 as an integer, and most readers of the arguments do not.
        Value::Number(number) if number.is_f64() && !allows(schema, "number") => {
            if let Some(whole) =
                number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15)
            {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn python_word(text: &str) -> String {
    match text.trim() {
        word @ ("True" | "False") => word.to_lowercase(),
        "None" => "null".to_owned(),
        _ => String::new(),
    }
}

/// A run of digits too long for an integer would come out rounded.
fn is_exact(meant: &Value, text: &str) -> bool {
    !meant.is_f64() || text.contains(['.', 'e', 'E'])
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() == 0.0) => {
            "integer"
        }
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The schemas of which a value must fit one.
fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = ["anyOf", "oneOf"].iter().find_map(|key| schema.get(key)?.as_array());
    listed
        .into_iter()
        .flatten()
        .chain(Some(schema).filter(|_| listed.is_none() || schema.get("type").is_some()))
}

fn allows(schema: &Value, name: &str) -> bool {
    let fits = |allowed: &Value| allowed == name || (allowed == "number" && name == "integer");
    alternatives(schema).any(|schema| match schema.get("type") {
        Some(Value::Array(allowed)) => allowed.iter().any(fits),
        Some(allowed) => fits(allowed),
        None => true,
    })
}
