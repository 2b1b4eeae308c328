//! A graph as its TOML file has it.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use host_core::{ErrorKind, Schema, Span, Status, Tier, ToolName};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::expression::Expression;
use crate::state::Rule;
use crate::template::Template;

/// The JSON Schema of a graph's file.
pub fn file_schema() -> schemars::Schema {
    schemars::schema_for!(GraphFile)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GraphFile {
    #[serde(default)]
    pub(crate) description: String,
    pub(crate) start: String,
    pub(crate) input_schema: Option<Schema>,
    #[serde(default)]
    pub(crate) state: Map<String, Value>,
    #[serde(default)]
    pub(crate) merge: BTreeMap<String, Rule>,
    pub(crate) nodes: BTreeMap<String, NodeTable>,
    #[serde(default)]
    pub(crate) tests: Vec<Case>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeTable {
    pub(crate) tool: Option<ToolName>,
    pub(crate) arguments: Option<Template>,
    pub(crate) prompt: Option<Template>,
    pub(crate) instructions: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) difficulty: Option<Tier>,
    pub(crate) output_schema: Option<Schema>,
    pub(crate) agent: Option<String>,
    pub(crate) graph: Option<PathBuf>,
    pub(crate) input: Option<Template>,
    pub(crate) ask: Option<Template>,
    pub(crate) value: Option<Expression>,
    pub(crate) map: Option<Expression>,
    pub(crate) concurrency: Option<NonZeroUsize>,
    pub(crate) cache: Option<Caching>,
    pub(crate) into: Option<String>,
    pub(crate) set: BTreeMap<String, Expression>,
    pub(crate) edges: Vec<EdgeTable>,
    pub(crate) next: Option<Names>,
    pub(crate) join: Option<String>,
    pub(crate) answer: Option<Template>,
    pub(crate) on_error: Vec<ErrorTable>,
    pub(crate) max_visits: Option<NonZeroU32>,
}

/// One self-contained request to a model.
#[derive(Clone)]
pub struct Prompt {
    pub instructions: Option<String>,
    pub model: Option<String>,
    pub difficulty: Option<Tier>,
    pub output_schema: Option<Schema>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "the name of a node, or a list of them")]
pub(crate) enum Names {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EdgeTable {
    pub(crate) when: Expression,
    pub(crate) next: Option<Names>,
    pub(crate) join: Option<String>,
    pub(crate) answer: Option<Template>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ErrorTable {
    pub(crate) kind: Option<Trouble>,
    pub(crate) next: Option<Names>,
    pub(crate) join: Option<String>,
    pub(crate) answer: Option<Template>,
}

/// What an error edge can match. One with no kind takes all but the last two, which are not errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trouble {
    InvalidInput,
    NotFound,
    Denied,
    Unavailable,
    Timeout,
    Failed,
    NoMatch,
    Limit,
}

impl Trouble {
    const ERRORS: [(Self, ErrorKind); 6] = [
        (Self::InvalidInput, ErrorKind::InvalidInput),
        (Self::NotFound, ErrorKind::NotFound),
        (Self::Denied, ErrorKind::Denied),
        (Self::Unavailable, ErrorKind::Unavailable),
        (Self::Timeout, ErrorKind::Timeout),
        (Self::Failed, ErrorKind::Failed),
    ];

    pub(crate) fn of(kind: ErrorKind) -> Self {
        Self::ERRORS.into_iter().find(|pair| pair.1 == kind).map_or(Self::Failed, |pair| pair.0)
    }

    pub(crate) fn error_kind(self) -> Option<ErrorKind> {
        Self::ERRORS.into_iter().find(|pair| pair.0 == self).map(|pair| pair.1)
    }

    pub(crate) fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Caching {
    pub(crate) max_age: Option<Span>,
    pub(crate) key: Option<Template>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) input: Option<Value>,
    #[serde(default)]
    pub(crate) results: Vec<Given>,
    pub(crate) path: Vec<String>,
    pub(crate) answer: Option<Value>,
    pub(crate) status: Option<Status>,
}

/// What a node's work comes to in a test.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Given {
    pub(crate) node: String,
    #[serde(default)]
    pub(crate) value: Value,
    pub(crate) error: Option<Trouble>,
}
