//! The path to a field: `servers[0].port`, with quotes around a key that holds a dot.

use host_sdk::{Error, Result};
use serde_json::{Value, json};

const DEEPEST: usize = 64;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

pub(crate) struct Field(pub(crate) Vec<Step>);

impl Field {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            Error::invalid_input(format_args!("{text} is not a field; write it as a.b[0].\"c.d\""))
        };
        let (mut steps, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (step, after) = if let Some(index) = rest.strip_prefix('[') {
                let (index, after) = index.split_once(']').ok_or_else(invalid)?;
                (Step::Index(index.parse().map_err(|_| invalid())?), after)
            } else {
                let plain = || {
                    Some(rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))
                        .filter(|(key, _)| !key.is_empty())
                };
                let (key, after) = rest
                    .strip_prefix('"')
                    .map_or_else(plain, |quoted| quoted.split_once('"'))
                    .ok_or_else(invalid)?;
                (Step::Key(key.to_owned()), after)
            };
            steps.push(step);
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        if steps.len() > DEEPEST { Err(invalid()) } else { Ok(Self(steps)) }
    }
}

/// The value that the steps lead to as far as they go, and the steps that are left.
pub(crate) fn follow<'a, 'b>(value: &'a Value, steps: &'b [Step]) -> (&'a Value, &'b [Step]) {
    let next = match steps.first() {
        Some(Step::Key(key)) => value.get(key),
        Some(Step::Index(index)) => value.get(index),
        None => None,
    };
    next.map_or((value, steps), |next| follow(next, &steps[1..]))
}

/// A key of `parent` with dots in it, such as `editor.fontSize`, that the `missing` steps spell.
pub(crate) fn flat_twin(parent: &Value, missing: &[Step]) -> Option<String> {
    let keys: Vec<_> = missing
        .iter()
        .map_while(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
        .collect();
    (2..=keys.len()).map(|count| keys[..count].join(".")).find(|flat| parent.get(flat).is_some())
}

/// `value` inside whatever tables and lists `steps` lead through.
pub(crate) fn nest(steps: &[Step], value: Value) -> Result<Value> {
    steps.iter().rev().try_fold(value, |value, step| match step {
        Step::Key(key) => Ok(json!({key: value})),
        Step::Index(0) => Ok(json!([value])),
        Step::Index(_) => Err(Error::invalid_input("a new list starts at [0]")),
    })
}

/// Sets a field whose parent exists. The index after a list's last adds to it.
pub(crate) fn put(parent: &mut Value, steps: &[Step], value: Value) -> Result<()> {
    let (place, rest) = match (steps.split_first(), parent) {
        (Some((Step::Key(key), rest)), Value::Object(object)) => {
            (object.entry(key).or_insert(Value::Null), rest)
        }
        (Some((&Step::Index(index), rest)), Value::Array(items)) if index <= items.len() => {
            items.resize(items.len().max(index + 1), Value::Null);
            (&mut items[index], rest)
        }
        _ => {
            return Err(Error::invalid_input(
                "the field does not fit the file: get its parent to see what is there",
            ));
        }
    };
    if rest.is_empty() {
        *place = value;
        return Ok(());
    }
    put(place, rest, value)
}
