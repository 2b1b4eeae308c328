//! JSON as models write it.

use host_core::json_text::{self, Strings};
use serde_json::{Map, Value};

const NOT_JSON: &str = "are not valid JSON";

/// Reads one JSON object. The error reads on from "the arguments".
pub(super) fn parse(written: &str) -> Result<Value, &'static str> {
    let written = without_fence(written);
    let values = read_all(written).or_else(|_| read_all(&tidy(written)))?;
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

pub(super) fn read_all(text: &str) -> Result<Vec<Value>, &'static str> {
    let values: Vec<Value> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|_| NOT_JSON)?;
    let keys: usize = values.iter().map(count_keys).sum();

    if json_text::outside_strings(text).matches(':').count() != keys {
        Err("give one key twice")
    } else if json_text::has_rounded_number(text) {
        Err("hold a whole number that is too long to pass on exactly; give it as a string")
    } else {
        Ok(values)
    }
}

/// One value, with nothing of it lost.
pub(super) fn read_one(text: &str) -> Option<Value> {
    let [value] = read_all(text).ok()?.try_into().ok()?;
    Some(value)
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(fields) => fields.len() + fields.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}

/// Drops trailing commas, and escapes the line breaks and tabs that stand raw in strings.
pub(super) fn tidy(text: &str) -> String {
    let mut tidied = String::with_capacity(text.len());
    let mut strings = Strings::default();
    for (position, character) in text.char_indices() {
        let in_string = strings.step(character);
        match character {
            '\n' if in_string => tidied.push_str("\\n"),
            '\r' if in_string => tidied.push_str("\\r"),
            '\t' if in_string => tidied.push_str("\\t"),
            ',' if !in_string && text[position + 1..].trim_start().starts_with(['}', ']']) => {}
            _ => tidied.push(character),
        }
    }
    tidied
}
