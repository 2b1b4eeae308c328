//! Brings a value as near to its schema as it can come with nothing lost.

use host_context::{Handle, History};
use host_core::Schema;
use serde_json::Value;

use super::arguments::{read_one, tidy, without_fence};

/// Reads a final answer. Where a string is wanted, it need not stand in quotes.
pub(super) fn parse_answer(written: &str, schema: Shape<'_>) -> Option<Value> {
    let json = without_fence(written);
    let parsed = read_one(json).or_else(|| read_one(&tidy(json)));
    let wants_text = schema.part("type") == "string" || schema.part("enum").is_array();
    let is_meant = |value: &Value| !wants_text || schema.allows(type_name(value));
    parsed.filter(is_meant).or_else(|| wants_text.then(|| written.into()))
}

/// Puts in each handle's place its value, as text where the schema takes nothing else. A second `@` escapes a handle.
pub(super) fn expand(
    value: &mut Value,
    schema: Shape<'_>,
    history: &History,
) -> Result<(), String> {
    let handle = |text| Handle::parse(text).filter(|(handle, _)| *handle != Handle::History);
    match value {
        Value::String(text) if let Some((handle, pointer)) = handle(text) => {
            *value = history.lookup(handle, pointer)?;
            if !schema.allows(type_name(value)) && schema.allows("string") {
                *value = value.to_string().into();
            }
            coerce(value, schema);
        }
        Value::String(text) if text.strip_prefix('@').and_then(Handle::parse).is_some() => {
            _ = text.remove(0)
        }
        Value::Object(fields) => fields
            .iter_mut()
            .try_for_each(|(name, field)| expand(field, schema.field(name), history))?,
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| expand(item, schema.item(), history))?
        }
        _ => {}
    }
    Ok(())
}

/// Repairs a value, unless it fitted as it was and would not after.
pub(super) fn repair(value: &mut Value, schema: &Schema) {
    let mut repaired = value.clone();
    coerce(&mut repaired, Shape::of(schema));
    if repaired == *value || schema.check(&repaired).is_ok() || schema.check(value).is_err() {
        *value = repaired;
    }
}

/// Gives each value the type that its schema asks for, wherever nothing is lost by that.
fn coerce(value: &mut Value, schema: Shape<'_>) {
    if let Value::String(text) = value
        && !schema.allows("string")
        && let Some(meant) = read_one(text).or_else(|| read_one(&python_word(text)))
        && schema.allows(type_name(&meant))
    {
        *value = meant;
    }
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            coerce(field, schema.field(name));
            let is_required = schema
                .part("required")
                .as_array()
                .is_some_and(|names| names.iter().any(|required| required == name));
            !field.is_null() || is_required || schema.field(name).allows("null")
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, schema.item())),
        // JSON Schema counts 3.0 as an integer, and most readers of the arguments do not.
        Value::Number(number) if number.is_f64() && !schema.allows("number") => {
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

/// A part of a schema, with the whole that its references point into.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    here: &'a Value,
    root: &'a Value,
}

impl<'a> Shape<'a> {
    pub(super) fn of(schema: &'a Schema) -> Self {
        Self { here: schema.value(), root: schema.value() }
    }

    fn field(self, name: &str) -> Self {
        Self { here: &self.part("properties")[name], ..self }
    }

    fn item(self) -> Self {
        Self { here: self.part("items"), ..self }
    }

    fn part(self, keyword: &str) -> &'a Value {
        self.alternatives().find_map(|schema| schema.get(keyword)).unwrap_or(&Value::Null)
    }

    fn allows(self, name: &str) -> bool {
        let fits = |allowed: &Value| allowed == name || (allowed == "number" && name == "integer");
        self.alternatives().any(|schema| match schema.get("type") {
            Some(Value::Array(allowed)) => allowed.iter().any(fits),
            Some(allowed) => fits(allowed),
            None => true,
        })
    }

    /// The schemas of which a value must fit one.
    fn alternatives(self) -> impl Iterator<Item = &'a Value> {
        let follow = move |schema: &'a Value| {
            schema["$ref"]
                .as_str()
                .and_then(|to| self.root.pointer(to.strip_prefix('#')?))
                .unwrap_or(schema)
        };
        let schema = follow(self.here);
        let listed = ["anyOf", "oneOf"].iter().find_map(|key| schema.get(key)?.as_array());
        listed
            .into_iter()
            .flatten()
            .map(follow)
            .chain(Some(schema).filter(|_| listed.is_none() || schema.get("type").is_some()))
    }
}
