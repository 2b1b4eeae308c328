//! Cases from a template and a table: each `{{column}}` is filled from a row.

use std::sync::LazyLock;

use host_core::{Fault, Place, Source, text};
use regex::Regex;
use serde_json::{Map, Value};

use super::case::Case;
use crate::likeness::pattern;

static BLANK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{\s*([^{}]+?)\s*\}\}"));

/// Its line, and its cells by the names of their columns in lower case.
type Row = (usize, Map<String, Value>);

pub(super) fn expand(mut template: Map<String, Value>, suite: &Source) -> Result<Vec<Case>, Fault> {
    let Some(Value::String(file)) = template.remove("table") else {
        return Err(Fault::new("[[variants]] lacks its `table`", "name a CSV or JSON Lines file")
            .at(suite.place(&["variants"])));
    };
    let table = Source::read("the table", &suite.resolve(file.as_ref())).map_err(|fault| {
        match fault.place {
            Some(_) => fault,
            None => fault.at(suite.place(&["variants"])),
        }
    })?;
    let rows =
        if table.text().trim_start().starts_with('{') { json_lines(&table)? } else { csv(&table)? };
    if rows.is_empty() {
        return Err(
            Fault::new("the table has no rows", "add some under its heading").in_file(table.path())
        );
    }
    let has_column = |name: &str| {
        rows.iter()
            .any(|(_, row)| row.get(&name.to_lowercase()).is_some_and(|cell| !cell.is_null()))
    };
    let template = Value::from(template);
    if let Some(name) = blanks(&template).into_iter().find(|name| !has_column(name)) {
        let advice = match rows[0].1.contains_key(&name.to_lowercase()) {
            true => "fill it, or take its blank out of [[variants]]".to_owned(),
            false => format!(
                "its first row must be the heading: {}",
                text::suggest(name, rows[0].1.keys().map(String::as_str))
            ),
        };
        return Err(Fault::new(format!("no row has anything in a column `{name}`"), advice)
            .in_file(table.path()));
    }
    let case = |(line, row): &Row| {
        let misfit = |error| {
            Fault::new(
                format!("this row makes no case: {error}"),
                "correct the row, or [[variants]]",
            )
            .at(at(&table, *line))
        };
        let mut case: Case =
            serde_json::from_value(fill(&template, row).unwrap_or_default()).map_err(misfit)?;
        if case.name.0.is_empty() {
            case.name.0 = format!("{file}:{line}");
        }
        Ok(case)
    };
    rows.iter().map(case).collect()
}

fn named(text: &str) -> impl Iterator<Item = &str> {
    BLANK.captures_iter(text).map(|blank| blank.extract::<1>().1[0])
}

fn blanks(template: &Value) -> Vec<&str> {
    match template {
        Value::String(text) => named(text).collect(),
        Value::Array(items) => items.iter().flat_map(blanks).collect(),
        Value::Object(fields) => fields
            .values()
            .flat_map(blanks)
            .chain(fields.keys().flat_map(|key| named(key)))
            .collect(),
        _ => Vec::new(),
    }
}

/// A string that is one blank takes the cell's type, and is left out where the cell is empty.
fn fill(template: &Value, row: &Map<String, Value>) -> Option<Value> {
    let cell = |blank: &regex::Captures<'_>| {
        row.get(&blank[1].to_lowercase()).filter(|cell| !cell.is_null()).cloned()
    };
    Some(match template {
        Value::String(text) => {
            match BLANK.captures(text).filter(|blank| blank[0].len() == text.len()) {
                Some(blank) => cell(&blank)?,
                None => BLANK
                    .replace_all(text, |blank: &regex::Captures<'_>| {
                        cell(blank).map(text::plain).unwrap_or_default()
                    })
                    .into(),
            }
        }
        Value::Array(items) => items.iter().filter_map(|item| fill(item, row)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, field)| {
                Some((text::plain(fill(&key.as_str().into(), row)?), fill(field, row)?))
            })
            .collect(),
        other => other.clone(),
    })
}

fn json_lines(table: &Source) -> Result<Vec<Row>, Fault> {
    let read = |(line, text): (usize, &str)| {
        let unreadable = |error| {
            Fault::new(format!("not a JSON object: {error}"), "put one object on each line")
                .at(at(table, line))
        };
        let row: Map<_, _> = serde_json::from_str(text).map_err(unreadable)?;
        Ok((line, row.into_iter().map(|(name, cell)| (name.to_lowercase(), cell)).collect()))
    };
    (1..).zip(table.text().lines()).filter(|(_, text)| !text.trim().is_empty()).map(read).collect()
}

/// A spreadsheet saves with commas, semicolons or tabs, as its language has it.
pub(crate) fn csv_reader(text: &str) -> csv::Reader<&[u8]> {
    let heading = text.lines().next().unwrap_or_default();
    let delimiter = [b'\t', b';', b',']
        .into_iter()
        .max_by_key(|&mark| heading.matches(char::from(mark)).count());
    csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
}

fn csv(table: &Source) -> Result<Vec<Row>, Fault> {
    // Excel's own way to name the delimiter.
    let records = csv_reader(table.text())
        .into_records()
        .flatten()
        .skip(table.text().starts_with("sep=").into());
    let mut records = records.filter(|record| record.iter().any(|cell| !cell.is_empty()));
    let names: Vec<_> = records.next().iter().flatten().map(str::to_lowercase).collect();
    if let Some((_, twin)) = names
        .iter()
        .enumerate()
        .find(|(index, name)| !name.is_empty() && names[..*index].contains(name))
    {
        return Err(Fault::new(format!("two columns are named `{twin}`"), "rename one")
            .in_file(table.path()));
    }
    let row = |record: csv::StringRecord| {
        let line = record.position().map_or(0, |position| position.line() as usize);
        if record.len() < names.len()
            || record.iter().skip(names.len()).any(|cell| !cell.is_empty())
        {
            let message = format!(
                "the row has {}, and the heading {}",
                text::count(record.len(), "cell"),
                names.len()
            );
            return Err(Fault::new(
                message,
                "put a cell that holds a comma or a quote in double quotes",
            )
            .at(at(table, line)));
        }
        Ok((line, names.iter().cloned().zip(record.iter().map(typed)).collect()))
    };
    records.map(row).collect()
}

/// A number, a list or an object where that loses nothing, so that `007` stays text.
fn typed(cell: &str) -> Value {
    match serde_json::from_str(cell) {
        _ if cell.is_empty() => Value::Null,
        Ok(Value::Number(number)) if number.to_string() == cell => number.into(),
        Ok(value @ (Value::Array(_) | Value::Object(_))) => value,
        _ => cell.into(),
    }
}

fn at(table: &Source, line: usize) -> Place {
    Place { file: table.path().to_owned(), line: Some(line) }
}
