//! A graph's fields, and how those of parallel branches come together.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::expression::to_cel;

/// Cloning one copies no value.
#[derive(Clone, Default)]
pub(crate) struct State(BTreeMap<Arc<str>, Arc<Field>>);

pub(crate) struct Field {
    pub(crate) json: Value,
    /// Made when an expression first reads it.
    cel: OnceLock<Option<Box<dyn Val>>>,
}

impl Field {
    pub(crate) fn new(json: Value) -> Self {
        Self { json, cel: OnceLock::new() }
    }

    fn as_cel(&self) -> Option<CowVal<'_, '_>> {
        self.cel.get_or_init(|| to_cel(&self.json).try_into().ok()).as_deref().map(CowVal::Borrowed)
    }
}

impl State {
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).map(|field| &field.json)
    }

    pub(crate) fn write(&mut self, fields: impl IntoIterator<Item = (String, Value)>) {
        self.0.extend(
            fields.into_iter().map(|(name, json)| (name.into(), Arc::new(Field::new(json)))),
        );
    }
}

impl FromIterator<(String, Value)> for State {
    fn from_iter<Fields: IntoIterator<Item = (String, Value)>>(fields: Fields) -> Self {
        let mut state = Self::default();
        state.write(fields);
        state
    }
}

impl VariableResolver for State {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        self.0.get(name)?.as_cel()
    }
}

/// A few values that stand in front of others.
pub(crate) struct Over<'a>(
    pub(crate) &'a dyn VariableResolver,
    pub(crate) &'a dyn VariableResolver,
);

impl VariableResolver for Over<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        self.0.resolve(name).or_else(|| self.1.resolve(name))
    }
}

/// How one field's values from several branches become one. Each goes by the order of the branches in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Rule {
    Append,
    Sum,
    Union,
    Min,
    Max,
    First,
    Last,
}

impl Rule {
    /// What a branch starts with, under a rule that adds its value to what the field held before.
    pub(crate) fn blank(self) -> Option<Value> {
        match self {
            Self::Append => Some(Vec::<Value>::new().into()),
            Self::Sum => Some(0.into()),
            Self::Union => Some(Map::new().into()),
            Self::Min | Self::Max | Self::First | Self::Last => None,
        }
    }

    pub(crate) fn merge(self, earlier: Value, later: Value) -> Result<Value, String> {
        let order = || match (&earlier, &later) {
            (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
            (a, b) => a
                .as_i64()
                .zip(b.as_i64())
                .map(|(a, b)| a.cmp(&b))
                .or_else(|| a.as_f64()?.partial_cmp(&b.as_f64()?)),
        };
        let merged = match (self, order(), earlier, later) {
            (Self::Append, _, Value::Array(mut all), Value::Array(more)) => Some({
                all.extend(more);
                all.into()
            }),
            (Self::Union, _, Value::Object(mut all), Value::Object(more)) => Some({
                all.extend(more);
                all.into()
            }),
            (Self::Sum, _, a, b) => match a.as_i64().zip(b.as_i64()) {
                Some((a, b)) => a.checked_add(b).map(Value::from),
                None => a.as_f64().zip(b.as_f64()).map(|(a, b)| (a + b).into()),
            },
            (Self::Last, _, _, later)
            | (Self::Min, Some(Ordering::Greater), _, later)
            | (Self::Max, Some(Ordering::Less), _, later) => Some(later),
            (Self::First, _, earlier, _) | (Self::Min | Self::Max, Some(_), earlier, _) => {
                Some(earlier)
            }
            _ => None,
        };
        merged.ok_or_else(|| {
            format!(
                "its values are not of a type that `{}` can merge",
                format!("{self:?}").to_lowercase()
            )
        })
    }
}
