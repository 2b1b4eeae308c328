//! What a tool is, and what a call to one comes to.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Json, Schema, ToolName};

/// What running a tool can do to the world, from weakest to strongest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes nothing. The sandbox enforces this.
    Read,
    /// Running it again with the same key changes nothing more.
    Idempotent,
    /// Must never run twice.
    Once,
}

impl Effect {
    /// The most access that a call with this effect may have.
    pub fn access(self) -> Access {
        match self {
            Self::Read => Access::Read,
            Self::Idempotent | Self::Once => Access::Write,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Read => "read",
            Self::Idempotent => "idempotent",
            Self::Once => "once",
        })
    }
}

/// Whether a resource may be changed. `Write` includes reading.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    #[default]
    Read,
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// A tool as its callers see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: ToolName,
    pub description: String,
    pub effect: Effect,
    pub input_schema: Schema,
    pub output_schema: Schema,
}

impl ToolSpec {
    /// One of the host's own tools, which may answer with anything.
    ///
    /// # Panics
    /// If the name or the schema, which are written in the program, is not valid.
    #[expect(clippy::expect_used, reason = "every test of a run would fail")]
    pub fn native(
        name: &str,
        description: &str,
        effect: Effect,
        properties: Value,
        required: &[&str],
    ) -> Self {
        let input = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        Self {
            name: name.parse().expect("a valid name"),
            description: description.to_owned(),
            effect,
            input_schema: Schema::new(input).expect("a valid schema"),
            output_schema: Schema::new(json!({})).expect("a valid schema"),
        }
    }
}

/// What a finished call came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Value(Json),
    /// The tool worked and found nothing. The text says what was looked for.
    NoMatch(String),
    Error(ToolError),
}

impl Outcome {
    pub fn error(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Error(ToolError::new(kind, message))
    }

    /// A word or two for logs and listings.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Value(_) => "ok",
            Self::NoMatch(_) => "nothing matched",
            Self::Error(error) => error.kind.label(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}: {message}", kind.label())]
pub struct ToolError {
    pub kind: ErrorKind,
    pub message: String,
}

impl ToolError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    InvalidInput,
    NotFound,
    Denied,
    /// It did nothing, and may work later. A `read` or `idempotent` call is tried again.
    Unavailable,
    /// Nobody knows how far it got. It is tried again too, and a `once` call waits for a person.
    Timeout,
    Failed,
}

impl ErrorKind {
    /// Whether the same call may work later.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Unavailable | Self::Timeout)
    }
    pub fn label(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid input",
            Self::NotFound => "not found",
            Self::Denied => "denied",
            Self::Unavailable => "unavailable",
            Self::Timeout => "timed out",
            Self::Failed => "failed",
        }
    }
}
