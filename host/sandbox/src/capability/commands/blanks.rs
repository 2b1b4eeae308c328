//! A command's arguments, and the blanks in them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use host_core::{Access, Fault, Schema, SlotName, disk, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::interpreter::Code;
use crate::capability::Protected;

const LONGEST_VALUE: usize = 4096;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Blank {
    #[serde(default, rename = "type")]
    kind: Kind,
    /// A regular expression that the whole value must match.
    pattern: Option<String>,
    choices: Option<Vec<String>>,
    /// Left unfilled, it takes its whole argument with it.
    #[serde(default)]
    optional: bool,
    description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    String,
    Integer,
    /// Inside the command's folder.
    Path,
}

pub(super) struct Template {
    arguments: Vec<String>,
    blanks: BTreeMap<SlotName, Blank>,
    pub(super) schema: Schema,
}

pub(super) enum Misfit {
    Invalid(String),
    Unsafe { value: String, why: &'static str },
}

impl Template {
    pub(super) fn new(
        program: &Path,
        arguments: &[String],
        blanks: &BTreeMap<SlotName, Blank>,
    ) -> Result<Self, Fault> {
        let code = Code::find(program, arguments);
        let holds = |argument: &str, name: &SlotName| argument.contains(&format!("{{{name}}}"));
        for (name, blank) in blanks {
            if !arguments.iter().any(|argument| holds(argument, name)) {
                return Err(Fault::new(
                    format!("the blank `{name}` stands in no argument"),
                    format!("write {{{name}}} in `args`"),
                ));
            }
            if blank.kind == Kind::Integer && (blank.pattern.is_some() || blank.choices.is_some()) {
                return Err(Fault::new(
                    format!("the integer `{name}` takes no `pattern` or `choices`"),
                    "make it a string",
                ));
            }
            let is_free_text = blank.kind != Kind::Integer && blank.choices.is_none();
            if is_free_text && code.inline.iter().any(|script| holds(script, name)) {
                let fix = "give the blank as an argument after the script, and have the script read it, as \"$1\"";
                return Err(Fault::new(
                    format!(
                        "the blank `{name}` stands in a script, so a plugin could run any code"
                    ),
                    fix,
                ));
            }
        }
        let properties: Map<_, _> =
            blanks.iter().map(|(name, blank)| (name.to_string(), blank.schema())).collect();
        let required: Vec<_> =
            blanks.iter().filter(|(_, blank)| !blank.optional).map(|(name, _)| name).collect();
        let schema = Schema::new(json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}))
            .map_err(|error| Fault::new(format!("the blanks are {error}"), "correct the `pattern`"))?;
        Ok(Self { arguments: arguments.to_vec(), blanks: blanks.clone(), schema })
    }

    /// The arguments, with `given`, a JSON object, in their blanks.
    pub(super) fn fill(
        &self,
        given: &str,
        cwd: &Path,
        protected: &Protected,
    ) -> Result<Vec<String>, Misfit> {
        let given: Value =
            serde_json::from_str(given).map_err(|error| Misfit::Invalid(error.to_string()))?;
        self.schema.check(&given).map_err(Misfit::Invalid)?;
        let mut values = BTreeMap::new();
        for (name, blank) in &self.blanks {
            let value = given.get(name.as_str()).cloned().map(text::plain);
            if let Some((value, why)) = value
                .as_ref()
                .and_then(|value| Some((value.clone(), blank.danger(value, cwd, protected)?)))
            {
                return Err(Misfit::Unsafe { value, why });
            }
            values.insert(name.as_str(), value);
        }
        Ok(self.arguments.iter().filter_map(|argument| substitute(argument, &values)).collect())
    }
}

impl Blank {
    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Integer => json!({"type": "integer"}),
            Kind::String | Kind::Path => {
                json!({"type": "string", "minLength": 1, "maxLength": LONGEST_VALUE})
            }
        };
        let parts = [
            ("pattern", self.pattern.as_ref().map(|pattern| json!(format!("^(?:{pattern})$")))),
            ("enum", self.choices.as_ref().map(|choices| json!(choices))),
            ("description", self.description.as_ref().map(|description| json!(description))),
        ];
        for (key, value) in parts.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            schema[key] = value;
        }
        schema
    }

    /// Why a program might take `value` for more than a value. The operator wrote any choices.
    fn danger(&self, value: &str, cwd: &Path, protected: &Protected) -> Option<&'static str> {
        if self.choices.is_some() {
            None
        } else if value.trim_start().starts_with(['-', '+', '@']) {
            Some("a value that starts with `-`, `+` or `@` would pass for an option")
        } else if value.contains(char::is_control) {
            Some("a value may hold no line break or other control character")
        } else if self.kind == Kind::Path && !disk::resolve(&cwd.join(value)).starts_with(cwd) {
            Some("a path must stay inside the command's folder")
        } else if self.kind == Kind::Path
            && protected.check(&disk::resolve(&cwd.join(value)), Access::Write).is_err()
        {
            Some("a path may not reach the host's config, plugins, state or secrets")
        } else {
            None
        }
    }
}

/// In one pass, so that a value is never searched for blanks. `None` if one of its blanks is unfilled.
fn substitute(argument: &str, values: &BTreeMap<&str, Option<String>>) -> Option<String> {
    let mut pieces = argument.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((values.get(name)?, rest))) {
            Some((value, rest)) => filled.extend([value.as_deref()?, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    Some(filled)
}

impl fmt::Display for Template {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.arguments.iter().try_for_each(|argument| write!(formatter, " {argument:?}"))?;
        self.blanks.iter().try_for_each(|(name, blank)| {
            let kind = format!("{:?}", blank.kind).to_lowercase();
            let narrowed =
                blank.choices.as_ref().map(|choices| choices.join("|")).or(blank.pattern.clone());
            write!(
                formatter,
                ", {{{name}}} is a {kind}{}",
                narrowed.map(|to| format!(" like {to}")).unwrap_or_default()
            )
        })
    }
}
