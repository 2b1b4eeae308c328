//! The WIT types that have a JSON form, and the JSON Schema of each.

use host_core::text::underscored;
use serde_json::{Map, Value, json};
use wasmtime::component::Type;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shape {
    Bool,
    Integer(Integer),
    Float32,
    Float64,
    Char,
    String,
    /// `list<u8>`, as base64.
    Bytes,
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Vec<(String, Shape)>),
    Variant(Vec<(String, Option<Shape>)>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Option(Box<Shape>),
    Result {
        ok: Option<Box<Shape>>,
        error: Option<Box<Shape>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Integer {
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
}

impl Shape {
    /// Fails with a name for what has no JSON form.
    pub(super) fn of(wit: &Type) -> Result<Self, &'static str> {
        let optional = |wit: Option<Type>| wit.as_ref().map(Self::of).transpose();
        Ok(match wit {
            Type::Bool => Self::Bool,
            Type::U8 => Self::Integer(Integer::U8),
            Type::U16 => Self::Integer(Integer::U16),
            Type::U32 => Self::Integer(Integer::U32),
            Type::U64 => Self::Integer(Integer::U64),
            Type::S8 => Self::Integer(Integer::S8),
            Type::S16 => Self::Integer(Integer::S16),
            Type::S32 => Self::Integer(Integer::S32),
            Type::S64 => Self::Integer(Integer::S64),
            Type::Float32 => Self::Float32,
            Type::Float64 => Self::Float64,
            Type::Char => Self::Char,
            Type::String => Self::String,
            Type::List(list) => match list.ty() {
                Type::U8 => Self::Bytes,
                item => Self::List(Self::of(&item)?.into()),
            },
            Type::Tuple(tuple) => {
                Self::Tuple(tuple.types().map(|item| Self::of(&item)).collect::<Result<_, _>>()?)
            }
            Type::Record(record) => {
                Self::record(record.fields().map(|field| (field.name, field.ty)))?
            }
            Type::Variant(variant) => {
                let cases =
                    variant.cases().map(|case| Ok((case.name.to_owned(), optional(case.ty)?)));
                Self::Variant(cases.collect::<Result<_, &str>>()?)
            }
            Type::Enum(cases) => Self::Enum(cases.names().map(str::to_owned).collect()),
            Type::Flags(flags) => Self::Flags(flags.names().map(str::to_owned).collect()),
            Type::Option(option) => Self::Option(Self::of(&option.ty())?.into()),
            Type::Result(result) => Self::Result {
                ok: optional(result.ok())?.map(Box::new),
                error: optional(result.err())?.map(Box::new),
            },
            Type::Own(_) | Type::Borrow(_) => return Err("a resource"),
            Type::Stream(_) => return Err("a stream"),
            Type::Future(_) => return Err("a future"),
            Type::ErrorContext | Type::Map(_) | Type::FixedLengthList(_) => {
                return Err("a type that is newer than WASI 0.2");
            }
        })
    }

    pub(super) fn record<'a>(
        fields: impl Iterator<Item = (&'a str, Type)>,
    ) -> Result<Self, &'static str> {
        let fields = fields.map(|(name, wit)| Ok((name.to_owned(), Self::of(&wit)?)));
        fields.collect::<Result<_, _>>().map(Self::Record)
    }

    pub(super) fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }

    pub(super) fn schema(&self) -> Value {
        match self {
            Self::Bool => json!({"type": "boolean"}),
            Self::Integer(integer) => integer.schema(),
            Self::Float32 | Self::Float64 => {
                json!({"type": ["number", "string"], "pattern": "^(NaN|-?Infinity)$"})
            }
            Self::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            Self::String => json!({"type": "string"}),
            Self::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Tuple(items) => {
                let (length, items) =
                    (items.len(), items.iter().map(Self::schema).collect::<Value>());
                json!({"type": "array", "prefixItems": items, "minItems": length, "maxItems": length})
            }
            Self::Record(fields) => record_schema(fields),
            Self::Variant(cases) => {
                let cases = cases.iter().map(|(name, payload)| match payload {
                    Some(payload) => tagged(name, payload.schema()),
                    None => json!({"const": name}),
                });
                json!({"anyOf": cases.collect::<Value>()})
            }
            Self::Enum(names) => json!({"type": "string", "enum": names}),
            Self::Flags(names) => {
                json!({"type": "array", "items": {"type": "string", "enum": names}, "uniqueItems": true})
            }
            // `null` alone could not tell `none` from `some(none)`.
            Self::Option(inner) if inner.is_option() => nullable(tagged("some", inner.schema())),
            Self::Option(inner) => nullable(inner.schema()),
            Self::Result { ok, error } => {
                let side = |shape: Option<&Self>| {
                    shape.map_or_else(|| json!({"type": "null"}), Self::schema)
                };
                json!({"anyOf": [tagged("ok", side(ok.as_deref())), tagged("err", side(error.as_deref()))]})
            }
        }
    }
}

impl Integer {
    fn schema(self) -> Value {
        let (minimum, maximum): (i64, i64) = match self {
            Self::U8 => (0, u8::MAX.into()),
            Self::U16 => (0, u16::MAX.into()),
            Self::U32 => (0, u32::MAX.into()),
            Self::S8 => (i8::MIN.into(), i8::MAX.into()),
            Self::S16 => (i16::MIN.into(), i16::MAX.into()),
            Self::S32 => (i32::MIN.into(), i32::MAX.into()),
            // JavaScript rounds numbers past 2^53, so those travel as strings of digits.
            Self::U64 => {
                return json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"});
            }
            Self::S64 => return json!({"type": ["integer", "string"], "pattern": "^-?[0-9]+$"}),
        };
        json!({"type": "integer", "minimum": minimum, "maximum": maximum})
    }
}

fn record_schema(fields: &[(String, Shape)]) -> Value {
    let properties: Map<_, _> =
        fields.iter().map(|(name, shape)| (underscored(name), shape.schema())).collect();
    let required =
        fields.iter().filter(|(_, shape)| !shape.is_option()).map(|(name, _)| underscored(name));
    object(properties.into(), required.collect())
}

fn tagged(tag: &str, payload: Value) -> Value {
    object(json!({tag: payload}), json!([tag]))
}

fn object(properties: Value, required: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn nullable(mut schema: Value) -> Value {
    match (schema.get("type").cloned(), schema.get("enum")) {
        (Some(Value::String(only)), None) => schema["type"] = json!([only, "null"]),
        _ => return json!({"anyOf": [schema, {"type": "null"}]}),
    }
    schema
}
