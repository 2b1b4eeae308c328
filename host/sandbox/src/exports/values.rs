//! WIT values to JSON and back, with nothing lost either way.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use host_core::text;
use host_core::text::underscored;
use serde_json::{Map, Value, json};
use wasmtime::component::Val;

use super::shape::{Integer, Shape};

/// The largest integer that every JSON reader holds exactly.
const LARGEST_EXACT: u64 = (1 << 53) - 1;

pub(super) fn from_json(shape: &Shape, json: Value) -> Result<Val, String> {
    let boxed =
        |shape: Option<&Shape>, json| shape.map(|shape| from_json(shape, json).map(Box::new));
    Ok(match (shape, json) {
        (Shape::Bool, Value::Bool(value)) => Val::Bool(value),
        (Shape::Integer(kind), json) => integer(*kind, &json).ok_or_else(|| misfit(&json))?,
        (Shape::Float32, json) => match float(&json)? {
            wide if wide.is_finite() && (wide as f32).is_infinite() => return Err(misfit(&json)),
            wide => Val::Float32(wide as f32),
        },
        (Shape::Float64, json) => Val::Float64(float(&json)?),
        (Shape::Char, Value::String(text)) => {
            Val::Char(text.parse().map_err(|_| misfit(&text.into()))?)
        }
        (Shape::String, Value::String(text)) => Val::String(text),
        (Shape::Bytes, Value::String(text)) => {
            let bytes =
                BASE64_STANDARD.decode(text).map_err(|error| format!("not base64: {error}"))?;
            Val::List(bytes.into_iter().map(Val::U8).collect())
        }
        (Shape::List(item), Value::Array(items)) => {
            Val::List(each(std::iter::repeat(&**item), items)?)
        }
        (Shape::Tuple(shapes), Value::Array(items)) if shapes.len() == items.len() => {
            Val::Tuple(each(shapes.iter(), items)?)
        }
        (Shape::Record(fields), Value::Object(object)) => record(fields, object)?,
        (Shape::Variant(cases), json) => {
            let (tag, payload) = untag(json)?;
            let case = cases.iter().find(|(name, _)| *name == tag);
            let (_, shape) = case.ok_or_else(|| misfit(&tag.as_str().into()))?;
            Val::Variant(tag, boxed(shape.as_ref(), payload).transpose()?)
        }
        (Shape::Enum(names), Value::String(name)) if names.contains(&name) => Val::Enum(name),
        (Shape::Flags(names), Value::Array(set)) => {
            let flag =
                |json: Value| names.iter().find(|name| json == **name).ok_or_else(|| misfit(&json));
            Val::Flags(set.into_iter().map(|json| flag(json).cloned()).collect::<Result<_, _>>()?)
        }
        (Shape::Option(_), Value::Null) => Val::Option(None),
        (Shape::Option(inner), json) => {
            let json = if inner.is_option() { untag(json)?.1 } else { json };
            Val::Option(Some(from_json(inner, json)?.into()))
        }
        (Shape::Result { ok, error }, json) => Val::Result(match untag(json)? {
            (tag, json) if tag == "ok" => Ok(boxed(ok.as_deref(), json).transpose()?),
            (_, json) => Err(boxed(error.as_deref(), json).transpose()?),
        }),
        (_, json) => return Err(misfit(&json)),
    })
}

/// Wasmtime has checked that `value` has this shape.
pub(super) fn to_json(shape: &Shape, value: Val) -> Value {
    let payload = |shape: Option<&Shape>, value: Option<Box<Val>>| {
        shape.zip(value).map(|(shape, value)| to_json(shape, *value))
    };
    match (shape, value) {
        (_, Val::Bool(value)) => value.into(),
        (_, Val::U8(value)) => value.into(),
        (_, Val::U16(value)) => value.into(),
        (_, Val::U32(value)) => value.into(),
        (_, Val::S8(value)) => value.into(),
        (_, Val::S16(value)) => value.into(),
        (_, Val::S32(value)) => value.into(),
        (_, Val::U64(value)) if value <= LARGEST_EXACT => value.into(),
        (_, Val::S64(value)) if value.unsigned_abs() <= LARGEST_EXACT => value.into(),
        (_, Val::U64(value)) => value.to_string().into(),
        (_, Val::S64(value)) => value.to_string().into(),
        (_, Val::Float32(value)) => float_to_json(shortest(value)),
        (_, Val::Float64(value)) => float_to_json(value),
        (_, Val::Char(value)) => value.to_string().into(),
        (_, Val::String(text) | Val::Enum(text)) => text.into(),
        (_, Val::Flags(names)) => names.into(),
        (Shape::Bytes, Val::List(items)) => {
            let byte = |item| if let Val::U8(byte) = item { Some(byte) } else { None };
            BASE64_STANDARD.encode(items.into_iter().filter_map(byte).collect::<Vec<_>>()).into()
        }
        (Shape::List(shape), Val::List(items)) => {
            items.into_iter().map(|item| to_json(shape, item)).collect()
        }
        (Shape::Tuple(shapes), Val::Tuple(items)) => {
            shapes.iter().zip(items).map(|(shape, item)| to_json(shape, item)).collect()
        }
        (Shape::Record(shapes), Val::Record(fields)) => {
            let fields = shapes.iter().zip(fields);
            fields
                .map(|((name, shape), (_, value))| (underscored(name), to_json(shape, value)))
                .collect()
        }
        (Shape::Variant(cases), Val::Variant(tag, value)) => {
            let shape =
                cases.iter().find(|(name, _)| *name == tag).and_then(|(_, shape)| shape.as_ref());
            payload(shape, value).map_or_else(|| json!(tag), |payload| json!({&tag: payload}))
        }
        (Shape::Option(inner), Val::Option(Some(value))) => match to_json(inner, *value) {
            json if inner.is_option() => json!({"some": json}),
            json => json,
        },
        (Shape::Result { ok, .. }, Val::Result(Ok(value))) => {
            json!({"ok": payload(ok.as_deref(), value)})
        }
        (Shape::Result { error, .. }, Val::Result(Err(value))) => {
            json!({"err": payload(error.as_deref(), value)})
        }
        _ => Value::Null,
    }
}

fn integer(kind: Integer, json: &Value) -> Option<Val> {
    // JSON Schema counts 3.0 as an integer.
    let whole = |float: &f64| float.fract() == 0.0 && float.abs() <= LARGEST_EXACT as f64;
    let wide: i128 = match json {
        Value::Number(number) => {
            number.as_i128().or_else(|| number.as_f64().filter(whole).map(|float| float as i128))?
        }
        Value::String(digits) => digits.parse().ok()?,
        _ => return None,
    };
    Some(match kind {
        Integer::U8 => Val::U8(wide.try_into().ok()?),
        Integer::U16 => Val::U16(wide.try_into().ok()?),
        Integer::U32 => Val::U32(wide.try_into().ok()?),
        Integer::U64 => Val::U64(wide.try_into().ok()?),
        Integer::S8 => Val::S8(wide.try_into().ok()?),
        Integer::S16 => Val::S16(wide.try_into().ok()?),
        Integer::S32 => Val::S32(wide.try_into().ok()?),
        Integer::S64 => Val::S64(wide.try_into().ok()?),
    })
}

fn float(json: &Value) -> Result<f64, String> {
    json.as_f64().or_else(|| json.as_str()?.parse().ok()).ok_or_else(|| misfit(json))
}

/// 0.1 and not 0.10000000149011612, wherever that reads back as the same `f32`.
fn shortest(value: f32) -> f64 {
    value.to_string().parse().ok().filter(|wide| *wide as f32 == value).unwrap_or(value.into())
}

fn float_to_json(value: f64) -> Value {
    match value {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}

fn each<'a>(
    shapes: impl Iterator<Item = &'a Shape>,
    items: Vec<Value>,
) -> Result<Vec<Val>, String> {
    shapes.zip(items).map(|(shape, item)| from_json(shape, item)).collect()
}

fn record(fields: &[(String, Shape)], mut object: Map<String, Value>) -> Result<Val, String> {
    let fields = fields.iter().map(|(name, shape)| {
        let key = underscored(name);
        let value = from_json(shape, object.remove(&key).unwrap_or_default());
        Ok((name.clone(), value.map_err(|problem| format!("{key}: {problem}"))?))
    });
    fields.collect::<Result<_, _>>().map(Val::Record)
}

/// Reads `"tag"` or `{"tag": payload}`.
fn untag(json: Value) -> Result<(String, Value), String> {
    match json {
        Value::String(tag) => Ok((tag, Value::Null)),
        Value::Object(object) if object.len() == 1 => {
            Ok(object.into_iter().next().unwrap_or_default())
        }
        other => Err(misfit(&other)),
    }
}

fn misfit(json: &Value) -> String {
    format!("{} does not fit the type", text::clip(&json.to_string(), 80))
}

#[cfg(test)]
mod tests;
