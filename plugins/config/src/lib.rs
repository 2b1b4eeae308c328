//! Gets and sets one field of a TOML, YAML or JSON file, and leaves the rest as it was written.

mod field;
mod json;
mod layout;
mod toml;
mod yaml;

use std::path::{Path, PathBuf};

use host_sdk::{Error, Found, Result, tool};
use serde_json::Value;

use crate::field::{Field, Step};

host_sdk::plugin!(get, set);

const WORKSPACE: &str = "/workspace";
const LARGEST_FILE: u64 = 8 << 20;

/// The most JSON in one answer, in bytes.
const SHOWN: usize = 32 << 10;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// One of the three formats.
struct Format {
    read: fn(&str) -> Result<Value>,
    /// Puts `value` at the last step, whose parent exists.
    write: fn(&str, &[Step], &Value) -> Result<String>,
}

/// Gets a field of a TOML, YAML or JSON file.
#[tool(read)]
fn get(
    path: String,
    /// Such as servers[0].port. Default: all of it.
    field: Option<String>,
) -> Result<Found<Value>> {
    let (file, field) = (File::read(&path)?, field.unwrap_or_default());
    let keys = |value: &Value| {
        value
            .as_object()
            .map(|object| object.keys().take(100).cloned().collect::<Vec<_>>().join(", "))
    };
    let steps = Field::parse(&field)?.0;
    match field::follow(&file.content, &steps) {
        (found, []) if found.to_string().len() <= SHOWN => Ok(Found::Match(found.clone())),
        (found, []) => Err(Error::invalid_input(format_args!(
            "that is too much for one answer; get a part: {}",
            keys(found).unwrap_or("[0]".into())
        ))),
        (nearest, _) => {
            let beside =
                keys(nearest).map(|keys| format!("; there is: {keys}")).unwrap_or_default();
            Ok(Found::Nothing(format!("{path} has no {field}{beside}")))
        }
    }
}

/// Sets a field of a TOML, YAML or JSON file, and keeps its comments and layout.
#[tool(idempotent)]
fn set(path: String, field: String, value: Value) -> Result<String> {
    let (file, Field(steps)) = (File::read(&path)?, Field::parse(&field)?);
    let (old, missing) = field::follow(&file.content, &steps);
    if let Some(flat) = field::flat_twin(old, missing) {
        return Err(Error::invalid_input(format_args!(
            "the file has one key named {flat}; write it in quotes, as \"{flat}\""
        )));
    }
    let was = if missing.is_empty() {
        format!("was {}", old.to_string().chars().take(200).collect::<String>())
    } else {
        "is new".to_owned()
    };
    if !missing.is_empty() || *old != value {
        // What is missing on the way there is made as part of the value.
        let (steps, below) = steps.split_at(steps.len() - missing.len().saturating_sub(1));
        file.write(steps, &field::nest(below, value)?).map_err(|error| error.about(&path))?;
    }
    Ok(format!("set {field}, which {was}"))
}

struct File {
    path: PathBuf,
    format: Format,
    has_mark: bool,
    text: String,
    content: Value,
}

impl File {
    fn read(name: &str) -> Result<Self> {
        let read = || {
            let path = host_sdk::fs::inside(WORKSPACE, name)?;
            let format = format_of(&path)?;
            if path.metadata()?.len() > LARGEST_FILE {
                return Err(Error::invalid_input("is over the limit of 8 MiB"));
            }
            let text = String::from_utf8(std::fs::read(&path)?)
                .ok()
                .filter(|text| !text.contains('\0'))
                .ok_or_else(|| Error::invalid_input("is not UTF-8; save it as UTF-8"))?;
            let (has_mark, text) = (
                text.starts_with(BYTE_ORDER_MARK),
                text.trim_start_matches(BYTE_ORDER_MARK).to_owned(),
            );
            Ok(Self { content: (format.read)(&text)?, path, format, has_mark, text })
        };
        read().map_err(|error| error.about(name))
    }

    /// Writes only if the new text reads as the old content with exactly this change.
    fn write(&self, steps: &[Step], value: &Value) -> Result<()> {
        let mut expected = self.content.clone();
        field::put(&mut expected, steps, value.clone())?;
        let plain = self.text.replace("\r\n", "\n");
        let text =
            layout::carry_over(&self.text, &plain, &(self.format.write)(&plain, steps, value)?);
        if (self.format.read)(&text).ok() != Some(expected) {
            return Err(Error::failed(
                "that field cannot be set without changing others, as where an anchor shares it; edit the text instead",
            ));
        }
        let mark = if self.has_mark { BYTE_ORDER_MARK } else { "" };
        host_sdk::fs::replace(&self.path, |draft| Ok(write!(draft, "{mark}{text}")?))
    }
}

fn format_of(path: &Path) -> Result<Format> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "toml" => Ok(Format { read: toml::read, write: toml::write }),
        "yaml" | "yml" => Ok(Format { read: yaml::read, write: yaml::write }),
        "json" | "jsonc" => Ok(Format { read: json::read, write: json::write }),
        _ => Err(Error::invalid_input("its name does not end in .toml, .yaml, .yml or .json")),
    }
}

/// A number as it is written, where reading it would change it: `0644`, `3.10`, or more digits than a float holds.
fn number_as_written(text: &str) -> Option<Value> {
    let digits = text.trim_start_matches(['-', '+']);
    let has_leading_zero =
        digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit());
    let is_too_long = digits.len() > 16
        && text.parse::<i64>().is_err()
        && text.parse::<f64>().is_ok_and(|float| float.to_string() != text);
    let has_trailing_zero = digits.split_once('.').is_some_and(|(_, decimals)| {
        decimals.len() > 1 && decimals.ends_with('0') && !decimals.contains(['e', 'E'])
    });
    (has_leading_zero || has_trailing_zero || is_too_long).then(|| text.into())
}

fn unreachable_field() -> Error {
    Error::invalid_input("that field is not written out in the file, so it cannot be set there")
}
