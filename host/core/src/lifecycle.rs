//! The states of a session, and the moves between them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub answer: Option<String>,
    pub reason: String,
}

impl Ending {
    pub fn without_answer(status: Status, reason: impl Into<String>) -> Self {
        Self { status, answer: None, reason: reason.into() }
    }

    pub fn cancelled() -> Self {
        Self::without_answer(Status::Cancelled, "it was cancelled")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Accepted, and not yet begun.
    #[default]
    Queued,
    Running,
    Waiting,
    Done,
    Partial,
    Failed,
    Cancelled,
}

impl Status {
    /// The whole state machine. The recorder refuses any event that would make another move.
    pub fn can_become(self, next: Self) -> bool {
        use Status::{Cancelled, Done, Failed, Partial, Queued, Running, Waiting};

        match self {
            // Running follows running where a process has died in between.
            Running => true,
            Queued | Waiting => matches!(next, Queued | Running | Cancelled),
            Done | Partial | Failed | Cancelled => matches!(next, Queued | Running),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}
