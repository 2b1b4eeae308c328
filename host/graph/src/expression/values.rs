//! Between JSON and CEL's values.

use std::collections::HashMap;
use std::sync::Arc;

use cel::objects::{Key, Map, OptionalValue};
use serde_json::{Number, Value};

/// A whole number is an `int`. The library would make it a `uint`, to which `1` cannot be added.
pub(crate) fn to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(whole), _) => whole.into(),
            (None, Some(large)) => large.into(),
            (None, None) => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(fields) => {
            let fields: HashMap<_, _> =
                fields.iter().map(|(key, field)| (Key::from(key.clone()), to_cel(field))).collect();
            cel::Value::Map(Map { map: Arc::new(fields) })
        }
    }
}

/// Keys come out sorted, since CEL's own order differs from run to run.
pub(super) fn to_json(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(whole) => (*whole).into(),
        cel::Value::UInt(whole) => (*whole).into(),
        cel::Value::Float(float) => {
            Number::from_f64(*float).ok_or_else(|| format!("JSON has no {float}"))?.into()
        }
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => {
            let fields = map.map.iter().map(|(key, field)| Ok((key.to_string(), to_json(field)?)));
            let mut fields: serde_json::Map<_, _> = fields.collect::<Result<_, String>>()?;
            fields.sort_keys();
            fields.into()
        }
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => optional.value().map_or(Ok(Value::Null), to_json)?,
            Err(_) => return Err(format!("JSON has no {}", other.type_of())),
        },
    })
}
