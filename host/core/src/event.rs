//! The journal's events. A session is its events: every other view of it is a fold over them.
//!
//! These types are a stored format. A change that an older event would not fit needs a new
//! [`FORMAT_VERSION`] and a migration in the store.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Access, Digest, Effect, EventPath, Json, Outcome, Reply, SessionId, ToolError, ToolName, Usage,
    UserName,
};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub version: u32,
    pub session: SessionId,
    /// Counts from 0, with no gaps.
    pub sequence: u64,
    pub time: Timestamp,
    pub path: EventPath,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// The first event of every session.
    Started(Start),
    /// The folder at `/workspace` is another from here on.
    Mounted(Workspace),
    /// A person's message, which begins a run.
    Input {
        text: String,
    },
    /// A run goes on, after a wait or a crash.
    Resumed,
    /// What the model is sent besides the conversation, from here on.
    Configured(Setup),
    Replied {
        reply: Reply,
        usage: Usage,
    },
    /// A reply could not be used, and the model is told why.
    Rejected {
        reply: Reply,
        problem: String,
        usage: Usage,
    },
    /// A limit was reached, and the model is asked for its best answer.
    LimitReached {
        reason: String,
    },
    /// Only a person can say how a call goes on.
    Asked(Question),
    Decided {
        by: UserName,
        decision: Decision,
    },
    /// A call is about to run.
    Intent(Execution),
    /// A call has its outcome, which it keeps for good.
    Finished {
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        requests: Vec<Outbound>,
    },
    /// The run has ended, or waits.
    Stopped(Ending),
}

impl EventKind {
    /// The values that can be large, in a fixed order. The store keeps each once, by digest.
    pub fn values_mut(&mut self) -> Vec<&mut Json> {
        match self {
            Self::Configured(setup) => vec![&mut setup.tools],
            Self::Replied { reply, .. } | Self::Rejected { reply, .. } => {
                reply.calls.iter_mut().map(|call| &mut call.arguments).collect()
            }
            Self::Asked(
                Question::Approval { execution, .. } | Question::UnknownOutcome { execution, .. },
            )
            | Self::Intent(execution) => vec![&mut execution.arguments],
            Self::Finished { outcome: Outcome::Value(value), .. } => vec![value],
            Self::Started(_)
            | Self::Mounted(_)
            | Self::Input { .. }
            | Self::Resumed
            | Self::LimitReached { .. }
            | Self::Decided { .. }
            | Self::Finished { .. }
            | Self::Stopped(_) => Vec::new(),
        }
    }

    /// The tokens that this event spent.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Replied { usage, .. } | Self::Rejected { usage, .. } => *usage,
            _ => Usage::default(),
        }
    }

    /// The status that this event puts its session in, if it changes it.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Started(Start { subject: Subject::Agent(_), .. }) => Some(Status::Queued),
            Self::Started(_) | Self::Input { .. } | Self::Resumed => Some(Status::Running),
            Self::Stopped(ending) => Some(ending.status),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub user: UserName,
    pub subject: Subject,
    /// Makes idempotency keys differ between two stores that use the same session id.
    pub nonce: String,
    pub config: Option<PathBuf>,
    pub config_digest: Digest,
    /// The version of the host that began the session.
    pub release: String,
    pub workspace: Option<Workspace>,
}

/// What a session runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Agent(String),
    /// One call, made by the operator.
    Call(ToolName),
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(name) => write!(formatter, "agent {name}"),
            Self::Call(tool) => write!(formatter, "call {tool}"),
        }
    }
}

/// The folder that `--dir` mounts at `/workspace`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Workspace {
    pub path: PathBuf,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub model: String,
    pub instructions: String,
    /// The tools on offer, as a list of [`crate::ToolSpec`].
    pub tools: Json,
}

/// One run of one tool. An approval covers exactly one of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub tool: ToolName,
    pub arguments: Json,
    pub effect: Effect,
    pub pin: Digest,
    /// Everything that the tool's plugin can reach, one line for each grant.
    pub grants: Vec<String>,
}

/// A request that a call sent out of the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outbound {
    /// The grant that it went through, such as `http.api`.
    pub slot: String,
    pub request: String,
    pub result: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Approval {
        execution: Execution,
    },
    /// A `once` call began and did not answer, so its effect may or may not have happened.
    UnknownOutcome {
        execution: Execution,
        cause: ToolError,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        requests: Vec<Outbound>,
    },
}

impl Question {
    pub fn execution(&self) -> &Execution {
        match self {
            Self::Approval { execution } | Self::UnknownOutcome { execution, .. } => execution,
        }
    }

    pub fn is_settled_by(&self, decision: &Decision) -> bool {
        match decision {
            Decision::Approved | Decision::Denied { .. } => matches!(self, Self::Approval { .. }),
            Decision::Happened | Decision::NotHappened | Decision::Again => {
                matches!(self, Self::UnknownOutcome { .. })
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approved,
    Denied { reason: Option<String> },
    Happened,
    NotHappened,
    Again,
}

/// A question that is still open.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wait {
    /// The sequence number of the event that asked.
    pub id: u64,
    pub path: EventPath,
    pub question: Question,
}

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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
