//! What a graph's node does, and what a loop can call in place of a tool.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Context, Digest, Ending, ErrorKind, Json, Outcome, Status, StoreError};

#[async_trait]
pub trait Worker: Send + Sync {
    /// Takes the work at `context.path` as far as it can go. Asked again for the same path, it goes on
    /// from what is recorded.
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError>;

    /// Covers all that its result depends on, beside its input and its user.
    fn fingerprint(&self) -> Digest;

    /// Whether a brake or a person stands between it and its result, which no cache may then give.
    fn is_held_back(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Worked {
    Finished(Outcome),
    /// It stopped at a limit.
    Partial {
        answer: String,
        reason: String,
    },
    Waiting,
    Cancelled,
    /// It cannot go on until the operator has mended this. No edge and no model may take it for a result.
    Blocked(String),
}

impl Worked {
    pub fn value(value: impl Into<Json>) -> Self {
        Self::Finished(Outcome::Value(value.into()))
    }

    pub fn error(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Finished(Outcome::error(kind, message))
    }

    /// For the whole of a run. `done` is the reason to give if it has its answer.
    pub fn into_ending(self, done: &str) -> Ending {
        let answered =
            |status, answer: String, reason| Ending { status, answer: Some(answer), reason };
        match self {
            Self::Finished(Outcome::Value(value)) => {
                answered(Status::Done, value.plain().into_owned(), done.to_owned())
            }
            Self::Finished(Outcome::NoMatch(what)) => answered(Status::Done, what, done.to_owned()),
            Self::Finished(Outcome::Error(error)) => {
                Ending::without_answer(Status::Failed, error.message)
            }
            Self::Partial { answer, reason } => answered(Status::Partial, answer, reason),
            Self::Waiting => Ending::without_answer(Status::Waiting, "a person must answer"),
            Self::Cancelled => Ending::cancelled(),
            Self::Blocked(why) => Ending::without_answer(Status::Failed, why),
        }
    }
}

/// A graph has left a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub node: String,
    /// The kind of error that it met, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The fields that it wrote, as an object.
    pub writes: Json,
    pub next: Next,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Node(String),
    Branches {
        starts: Vec<String>,
        join: Option<String>,
    },
    /// This line of work is over, with the node's result.
    End(Json),
    /// The whole graph is over.
    Answer(Json),
    /// No edge took the error. Resuming comes back to the node.
    Nowhere,
}
