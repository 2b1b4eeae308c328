//! What `tests.toml` can say.

use std::collections::BTreeMap;
use std::path::Path;

use host_core::{CannedReply, ErrorKind, Outcome, ToolName, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Cases {
    pub(super) case: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) tool: ToolName,
    #[serde(default)]
    pub(super) arguments: Map<String, Value>,
    /// By path, which starts with the name of a `dirs` need.
    #[serde(default)]
    pub(super) files: BTreeMap<String, String>,
    /// By `"GET /path?query"`.
    #[serde(default)]
    pub(super) http: BTreeMap<String, CannedReply>,
    /// Statements that fill a scratch SQLite database, by the name of a `sql` need.
    #[serde(default)]
    pub(super) sql: BTreeMap<String, String>,
    /// As `[grants.PLUGIN]` has them, in place of the scratch ones of the same names.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub(super) grants: toml::Table,
    #[serde(default)]
    pub(super) expect: Expect,
}

/// Unless it says `no_match` or `error`, the call must give a value.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expect {
    value: Option<Value>,
    no_match: bool,
    error: Option<ErrorKind>,
    /// In the value, or in the message.
    contains: Option<String>,
    /// What scratch files hold afterwards.
    files: BTreeMap<String, String>,
}

impl Expect {
    pub(super) fn check(&self, outcome: &Outcome, folder: &Path) -> Vec<String> {
        let got = match outcome {
            Outcome::Value(value) => value.plain().into_owned(),
            Outcome::NoMatch(what) => format!("nothing matched: {what}"),
            Outcome::Error(error) => error.to_string(),
        };
        let wanted = self
            .error
            .map_or(if self.no_match { "nothing matched" } else { "ok" }, ErrorKind::label);
        let value = if let Outcome::Value(value) = outcome { value.parse().ok() } else { None };
        let unmet = [
            (outcome.label() != wanted).then(|| wanted.to_owned()),
            self.value
                .as_ref()
                .filter(|&expected| {
                    !value.as_ref().is_some_and(|value| host_evals::is_same(expected, value))
                })
                .map(Value::to_string),
            self.contains
                .as_ref()
                .filter(|part| !got.contains(*part))
                .map(|part| format!("{part:?} in it")),
        ];
        let of_outcome = unmet
            .into_iter()
            .flatten()
            .take(1)
            .map(|expected| format!("expected {expected}, and got {}", text::clip(&got, 1000)));
        let of_files =
            self.files.iter().filter_map(|(name, expected)| {
                match std::fs::read_to_string(folder.join(name)) {
                    Ok(found) if found == *expected => None,
                    Ok(found) => Some(format!(
                        "expected {name} to hold {expected:?}, and it holds {:?}",
                        text::clip(&found, 1000)
                    )),
                    Err(error) => Some(format!("cannot read {name}: {error}")),
                }
            });
        of_outcome.chain(of_files).collect()
    }
}
