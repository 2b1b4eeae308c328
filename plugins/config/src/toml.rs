use host_sdk::{Error, Result};
use serde_json::Value;
use toml_edit::{Document, DocumentMut, InlineTable, Item, Value as Toml};

use crate::field::Step;
use crate::unreachable_field;

pub(crate) fn read(text: &str) -> Result<Value> {
    let document: DocumentMut = text.parse().map_err(Error::invalid_input)?;
    Ok(to_json(&document.into_table().into_inline_table().into()))
}

pub(crate) fn write(text: &str, steps: &[Step], value: &Value) -> Result<String> {
    let original = Document::parse(text).map_err(Error::invalid_input)?;
    let place = at(original.as_item(), steps).and_then(|item| item.as_value()?.span());
    let mut document = original.into_mut();
    // Printing gathers the keys of each table, and tidies headings.
    let prints_as_written = document.to_string().trim_end() == text.trim_end();
    put(document.as_item_mut(), steps, from_json(value)?).ok_or_else(unreachable_field)?;
    match place.zip(at(document.as_item(), steps).and_then(Item::as_value)) {
        Some((old, new)) => Ok(format!(
            "{}{}{}",
            &text[..old.start],
            new.clone().decorated("", ""),
            &text[old.end..]
        )),
        None if prints_as_written => Ok(document.to_string()),
        None => Err(Error::failed(
            "that field cannot be added without moving other lines; edit the text instead",
        )),
    }
}

fn at<'a>(top: &'a Item, steps: &[Step]) -> Option<&'a Item> {
    steps.iter().try_fold(top, |item, step| match step {
        Step::Key(key) => item.get(key.as_str()),
        Step::Index(index) => item.get(*index),
    })
}

fn put(item: &mut Item, steps: &[Step], mut value: Toml) -> Option<()> {
    match (steps.split_first(), item) {
        (Some((Step::Key(key), rest)), item) => put(item.get_mut(key.as_str())?, rest, value)?,
        (Some((&Step::Index(index), rest)), item) if item.get(index).is_some() => {
            put(item.get_mut(index)?, rest, value)?
        }
        (Some(_), Item::ArrayOfTables(tables)) => {
            tables.push(Item::Value(value).into_table().ok()?)
        }
        (Some(_), item) => item.as_array_mut()?.push(value),
        (None, Item::Value(old)) => {
            // A date comes out as a string, so one that goes back in stays a date.
            if let Some(date) = value
                .as_str()
                .filter(|_| old.is_datetime())
                .and_then(|text| text.parse::<toml_edit::Datetime>().ok())
            {
                value = date.into();
            }
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        (None, Item::Table(old)) if value.is_inline_table() => {
            old.clear();
            old.extend(Item::Value(value).into_table().ok()?);
        }
        (None, item) => *item = Item::Value(value),
    }
    Some(())
}

fn to_json(value: &Toml) -> Value {
    match value {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(integer) => (*integer.value()).into(),
        Toml::Float(float) if float.value().is_finite() => (*float.value()).into(),
        Toml::Float(float) => float.value().to_string().into(),
        Toml::Boolean(flag) => (*flag.value()).into(),
        Toml::Datetime(date) => date.value().to_string().into(),
        Toml::Array(items) => items.iter().map(to_json).collect(),
        Toml::InlineTable(table) => {
            table.iter().map(|(key, value)| (key, to_json(value))).collect()
        }
    }
}

fn from_json(value: &Value) -> Result<Toml> {
    Ok(match value {
        Value::Null => return Err(Error::invalid_input("TOML has no null")),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Toml::from)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(from_json).collect::<Result<_>>()?,
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| Ok((key, from_json(value)?)))
            .collect::<Result<InlineTable>>()?
            .into(),
    })
}
