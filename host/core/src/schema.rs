use std::fmt;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{Json, text};

/// Enough complaints to correct a value in one go, without flooding a model's context.
const MOST_COMPLAINTS: usize = 5;

/// A JSON Schema that is known to be valid.
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    value: Value,
    text: Json,
    validator: Validator,
}

#[derive(Debug, thiserror::Error)]
#[error("not a valid JSON Schema: {0}")]
pub struct SchemaError(String);

/// How little is known of a part of a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    Anything,
    Text,
}

impl Schema {
    pub fn new(value: Value) -> Result<Self, SchemaError> {
        // A plugin writes the patterns and the host runs them, so they must take linear time.
        let validator = jsonschema::options()
            .with_pattern_options(PatternOptions::regex())
            .build(&value)
            .map_err(|error| SchemaError(complaint(&error)))?;
        Ok(Self(Arc::new(Compiled { text: Json::from(&value), value, validator })))
    }

    pub fn value(&self) -> &Value {
        &self.0.value
    }

    /// Says what is wrong with `value`, if anything is.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.validator.is_valid(value) { Ok(()) } else { self.check_sketch(value, &[]) }
    }

    /// Says what is wrong with `value` whatever stands at the `unknown` JSON pointers.
    pub fn check_sketch(&self, value: &Value, unknown: &[(String, Unknown)]) -> Result<(), String> {
        let is_open = |error: &ValidationError<'_>| {
            unknown.iter().any(|(pointer, unknown)| {
                match (pointer.strip_prefix(error.instance_path().as_str()), error.kind()) {
                    (Some(""), Kind::Type { .. }) => *unknown == Unknown::Anything,
                    (Some(""), _) => true,
                    (
                        _,
                        Kind::Type { .. }
                        | Kind::Required { .. }
                        | Kind::AdditionalProperties { .. },
                    )
                    | (None, _) => false,
                    (Some(below), _) => below.starts_with('/'),
                }
            })
        };
        let errors = self.0.validator.iter_errors(value).filter(|error| !is_open(error));
        let complaints: Vec<_> =
            errors.take(MOST_COMPLAINTS).map(|error| complaint(&error)).collect();
        if complaints.is_empty() { Ok(()) } else { Err(complaints.join("; ")) }
    }

    /// The first reading of what a person typed that fits: as JSON, as text, as yes or no, or as a choice in another letter case.
    pub fn read_typed(&self, typed: &str) -> Result<Value, String> {
        let (json, word) = (serde_json::from_str::<Value>(typed).ok(), typed.trim().to_lowercase());
        let flag = [
            ("yes", true),
            ("y", true),
            ("true", true),
            ("no", false),
            ("n", false),
            ("false", false),
        ];
        let flag = flag.into_iter().find(|(known, _)| *known == word).map(|(_, flag)| flag.into());
        let mut choices = self.value()["enum"].as_array().into_iter().flatten();
        let choice = choices
            .find(|choice| choice.as_str().is_some_and(|choice| choice.to_lowercase() == word))
            .cloned();
        let nothing = word.is_empty().then(|| serde_json::Map::new().into());
        let mut readings =
            [json.clone(), Some(typed.into()), flag, choice, nothing].into_iter().flatten();
        let fitting = readings
            .find(|reading| self.0.validator.is_valid(reading))
            .or(json)
            .unwrap_or_else(|| typed.into());
        self.check(&fitting).map(|()| fitting)
    }

    /// Like [`Self::check`], for a value that is still text.
    pub fn check_json(&self, json: &Json) -> Result<(), String> {
        // A long text need not be read to know that it is one.
        if json.as_str().starts_with('"') && self.0.text.as_str() == r#"{"type":"string"}"# {
            return Ok(());
        }
        self.check(&json.parse().map_err(|error| error.to_string())?)
    }
}

fn complaint(error: &jsonschema::ValidationError<'_>) -> String {
    // Where only one choice takes a value of this type, as for an optional object, that one says what is wrong.
    if let Kind::AnyOf { context } = error.kind() {
        let is_of_another_type = |inner: &ValidationError<'_>| {
            matches!(inner.kind(), Kind::Type { .. })
                && inner.instance_path() == error.instance_path()
        };
        let near: Vec<_> =
            context.iter().filter(|errors| !errors.iter().any(is_of_another_type)).collect();
        if let [only] = near[..]
            && let Some(first) = only.first()
        {
            return complaint(first);
        }
    }
    let instance = error.instance().to_string();
    let message = error.masked_with(text::clip(&instance, 80)).to_string();
    let message = text::clip(&message, 300);
    match error.instance_path().as_str().trim_start_matches('/') {
        "" => message.into_owned(),
        path => format!("{path}: {message}"),
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.text.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // In a TOML file it may be a table, or the JSON itself in a string.
        let value = match Value::deserialize(deserializer)? {
            Value::String(text) => serde_json::from_str(&text).map_err(|error| {
                serde::de::Error::custom(format!("a schema in a string must be JSON: {error}"))
            })?,
            value => value,
        };
        Self::new(value).map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Schema {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Schema".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["object", "string", "boolean"]})
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_complaint_names_the_field_and_stays_short() {
        let schema = Schema::new(json!({"properties": {"days": {"type": "integer"}}})).unwrap();
        let complaint = schema.check(&json!({"days": "x".repeat(10_000)})).unwrap_err();
        assert!(complaint.starts_with("days: \"xxx"), "{complaint}");
        assert!(complaint.ends_with("… is not of type \"integer\""), "{complaint}");
        assert!(complaint.len() < 150);
    }

    #[test]
    fn a_complaint_about_an_optional_object_names_the_field_in_it() {
        let filter = json!({"type": "object", "properties": {"days": {"type": "integer"}}});
        let schema =
            Schema::new(json!({"properties": {"where": {"anyOf": [filter, {"type": "null"}]}}}))
                .unwrap();
        let complaint = schema.check(&json!({"where": {"days": "x"}})).unwrap_err();
        assert_eq!(complaint, "where/days: \"x\" is not of type \"integer\"");
    }

    #[test]
    fn a_reference_to_another_document_is_never_fetched() {
        assert!(Schema::new(json!({"$ref": "file:///schema.json"})).is_err());
    }
}
