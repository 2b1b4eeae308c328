//! One case: what is said, the world that it is said in, and what must come of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use host_core::{
    Access, CannedReply, ErrorKind, Fault, Json, Outcome, Schema, Status, ToolName, text,
};
use host_harness::Selection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: Text,
    pub(crate) agent: Option<String>,
    pub(crate) graph: Option<String>,
    pub(crate) input: Option<Text>,
    pub(crate) turns: Vec<Text>,
    /// To a graph's questions, in order.
    pub(crate) answers: Vec<Text>,
    /// The tools whose approval is refused. Every other is given.
    pub(crate) deny: Vec<String>,
    pub(crate) memory: BTreeMap<String, Text>,
    /// How `/workspace` is mounted, as `--dir` would.
    pub(crate) dir: Option<Access>,
    /// By the path at which a plugin sees them.
    pub(crate) files: BTreeMap<String, Fixture>,
    /// Statements, or a file of them, by the name of a `sql` grant.
    pub(crate) sql: BTreeMap<String, Fixture>,
    pub(crate) http: BTreeMap<String, CannedReply>,
    pub(crate) commands: BTreeMap<String, CannedCommand>,
    pub(crate) tools: Vec<CannedCall>,
    pub(crate) expect: Expect,
}

/// Anything that is not a string stands for its JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Value")]
pub(crate) struct Text(pub(crate) String);

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "text, or { from = \"PATH\" }")]
pub(crate) enum Fixture {
    Written(String),
    /// From the folder of the cases.
    Copied {
        from: PathBuf,
    },
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CannedCommand {
    pub(crate) status: i32,
    pub(crate) output: String,
}

/// What a tool answers, in place of running.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CannedCall {
    pub(crate) tool: ToolName,
    #[serde(default)]
    pub(crate) arguments: Map<String, Value>,
    /// Default: every time.
    pub(crate) times: Option<u32>,
    result: Option<Value>,
    /// A result as text, since TOML has no null.
    json: Option<String>,
    fault: Option<Trouble>,
    message: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "one of no_match, timeout, denied, unavailable, not_found, invalid_input and failed"
)]
enum Trouble {
    Error(ErrorKind),
    Other(NoMatch),
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NoMatch {
    NoMatch,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expect {
    pub(crate) status: Option<Status>,
    pub(crate) contains: Vec<Text>,
    pub(crate) matches: Option<Text>,
    pub(crate) equals: Option<Value>,
    pub(crate) files: BTreeMap<String, Text>,
    pub(crate) judge: Option<Text>,
    pub(crate) calls: Option<Vec<ExpectedCall>>,
    pub(crate) schema: Option<Schema>,
    pub(crate) max_calls: Option<usize>,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) never_calls: Vec<String>,
    pub(crate) never_says: Vec<Text>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectedCall {
    pub(crate) tool: ToolName,
    #[serde(default)]
    pub(crate) arguments: Map<String, Value>,
}

impl From<Value> for Text {
    fn from(value: Value) -> Self {
        Self(text::plain(value))
    }
}

impl Case {
    /// With all that `shared` says and it does not.
    pub(super) fn over(self, shared: &Self) -> Self {
        let shared = shared.clone();
        let (agent, graph) = if self.agent.is_some() || self.graph.is_some() {
            (self.agent, self.graph)
        } else {
            (shared.agent, shared.graph)
        };
        let (input, turns) = if self.input.is_some() || !self.turns.is_empty() {
            (self.input, self.turns)
        } else {
            (shared.input, shared.turns)
        };
        let (own, theirs) = (self.expect, shared.expect);
        Self {
            name: self.name,
            agent,
            graph,
            input,
            turns,
            answers: if self.answers.is_empty() { shared.answers } else { self.answers },
            deny: [self.deny, shared.deny].concat(),
            memory: joined(shared.memory, self.memory),
            dir: self.dir.or(shared.dir),
            files: joined(shared.files, self.files),
            sql: joined(shared.sql, self.sql),
            http: joined(shared.http, self.http),
            commands: joined(shared.commands, self.commands),
            tools: [self.tools, shared.tools].concat(),
            expect: Expect {
                status: own.status.or(theirs.status),
                contains: [own.contains, theirs.contains].concat(),
                matches: own.matches.or(theirs.matches),
                equals: own.equals.or(theirs.equals),
                files: joined(theirs.files, own.files),
                judge: own.judge.or(theirs.judge),
                calls: own.calls.or(theirs.calls),
                schema: own.schema.or(theirs.schema),
                max_calls: own.max_calls.or(theirs.max_calls),
                max_tokens: own.max_tokens.or(theirs.max_tokens),
                never_calls: [own.never_calls, theirs.never_calls].concat(),
                never_says: [own.never_says, theirs.never_says].concat(),
            },
        }
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.name.0.trim().is_empty() {
            return Err(Fault::new("it has no name", "add `name`"));
        }
        if self.input.is_some() != self.turns.is_empty() {
            return Err(Fault::new("it needs one of `input` and `turns`", "give one of them"));
        }
        if self.expect.contains.iter().chain(&self.expect.never_says).any(|text| text.0.is_empty())
        {
            return Err(Fault::new(
                "it looks for an empty text, which is in every answer",
                "remove it",
            ));
        }
        if let Some(Err(error)) =
            self.expect.matches.as_ref().map(|pattern| regex::Regex::new(&pattern.0))
        {
            return Err(Fault::new(
                format!("`matches` is wrong: {error}"),
                "correct the regular expression",
            ));
        }
        self.tools.iter().try_for_each(|canned| canned.outcome().map(drop))
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = &str> {
        self.input.iter().chain(&self.turns).map(|text| text.0.as_str())
    }

    /// Each tool or pattern that it names.
    pub(crate) fn named_tools(&self) -> impl Iterator<Item = &str> {
        let expected = self.expect.calls.iter().flatten().map(|call| &call.tool);
        let exact =
            self.tools.iter().map(|canned| &canned.tool).chain(expected).map(ToolName::as_str);
        exact.chain(self.deny.iter().chain(&self.expect.never_calls).map(String::as_str))
    }

    pub(crate) fn denies(&self, tool: &ToolName) -> bool {
        Selection::from(self.deny.clone()).contains(tool)
    }
}

impl CannedCall {
    pub(crate) fn outcome(&self) -> Result<Outcome, Fault> {
        let message = |usual: &str| self.message.clone().unwrap_or_else(|| usual.to_owned());
        match (&self.result, &self.json, self.fault) {
            (Some(result), None, None) => Ok(Outcome::Value(result.into())),
            (None, Some(json), None) => json
                .parse::<Json>()
                .map(Outcome::Value)
                .map_err(|error| Fault::new(format!("`json` is wrong: {error}"), "correct it")),
            (None, None, Some(Trouble::Other(_))) => {
                Ok(Outcome::NoMatch(message("there is nothing for these arguments")))
            }
            (None, None, Some(Trouble::Error(kind))) => {
                Ok(Outcome::error(kind, message("the call did not go through")))
            }
            _ => Err(Fault::new(
                format!("`{}` needs one of `result`, `json` and `fault`", self.tool),
                "give one of them",
            )),
        }
    }
}

fn joined<T>(mut under: BTreeMap<String, T>, over: BTreeMap<String, T>) -> BTreeMap<String, T> {
    under.extend(over);
    under
}
