//! The journal's events. A session is its events: every other view of it is a fold over them.
//!
//! These types are a stored format. A change that an older event would not fit needs a new
//! [`FORMAT_VERSION`] and a migration in the store.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Access, Decision, Digest, Effect, Ending, EventPath, Halt, Incident, IncidentKind, Json, Next,
    Outcome, Question, ReleaseName, Reply, SessionId, Shares, Status, ToolName, Transition, Usage,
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
    /// A message, which begins a run. At the root it is a person's.
    Input {
        text: String,
    },
    /// A conversation from elsewhere, which this one goes on from.
    Imported(Vec<Speech>),
    /// The run is left for a server: the one whose config is at `queue`.
    Queued {
        queue: String,
        receipt: Option<Receipt>,
        /// Where nodes share the store, the pins and grants that one must have to run it. Null leaves them as they were.
        needs: Json,
    },
    /// The system message and the offers of every request from here on.
    Framed {
        instructions: Json,
        tools: Json,
    },
    /// A run goes on, after a wait or a crash.
    Resumed,
    /// What the model is sent besides the conversation, from here on.
    Configured(Setup),
    Replied {
        reply: Reply,
        usage: Usage,
        /// Its name in the config.
        #[serde(default)]
        model: String,
        #[serde(default)]
        shares: Shares,
    },
    /// A reply could not be used, and the model is told why.
    Rejected {
        reply: Reply,
        problem: String,
        usage: Usage,
        #[serde(default)]
        model: String,
    },
    /// A request brought no reply, and is not made again.
    Unanswered {
        model: String,
        halt: Halt,
    },
    /// The work at this path has found its deadline passed.
    OutOfTime,
    Incident(Incident),
    /// The server has told how many tokens a request may hold.
    Window {
        tokens: u64,
    },
    /// A request of this many bytes did not fit the model's window.
    Overflowed {
        bytes: usize,
        cause: String,
    },
    /// From here on, what is large in the steps up to `through` is sent in a shorter form.
    Shrunk {
        through: u32,
        to: Form,
    },
    /// From here on, a summary stands for the steps up to `through`.
    Summarised {
        through: u32,
        summary: String,
        usage: Usage,
        /// Empty where the host wrote it.
        model: String,
    },
    NotSummarised {
        cause: String,
        usage: Usage,
    },
    /// What the model is told of its user, from here on.
    Remembered(Facts),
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
    /// A graph begins, as its file has it now.
    Entered {
        graph: Digest,
    },
    Transition(Transition),
    /// Parallel branches have come together, and these are their merged fields.
    Joined {
        writes: Json,
    },
    /// A node's result comes from the cache.
    Cached(Json),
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
            Self::Joined { writes: value }
            | Self::Cached(value)
            | Self::Queued { needs: value, .. } => vec![value],
            Self::Transition(Transition {
                writes,
                next: Next::End(value) | Next::Answer(value),
                ..
            }) => vec![writes, value],
            Self::Transition(transition) => vec![&mut transition.writes],
            Self::Framed { instructions, tools } => vec![instructions, tools],
            Self::Started(_)
            | Self::Imported(_)
            | Self::Entered { .. }
            | Self::Unanswered { .. }
            | Self::OutOfTime
            | Self::Asked(Question::Value { .. })
            | Self::Incident(_)
            | Self::Window { .. }
            | Self::Overflowed { .. }
            | Self::Shrunk { .. }
            | Self::Summarised { .. }
            | Self::NotSummarised { .. }
            | Self::Remembered(_)
            | Self::Mounted(_)
            | Self::Input { .. }
            | Self::Resumed
            | Self::LimitReached { .. }
            | Self::Decided { .. }
            | Self::Finished { .. }
            | Self::Stopped(_) => Vec::new(),
        }
    }

    /// The call that it begins, or asks about.
    pub fn execution(&self) -> Option<&Execution> {
        match self {
            Self::Intent(execution) => Some(execution),
            Self::Asked(question) => question.execution(),
            _ => None,
        }
    }

    /// The tokens that this event spent.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Replied { usage, .. }
            | Self::Rejected { usage, .. }
            | Self::Summarised { usage, .. }
            | Self::NotSummarised { usage, .. } => *usage,
            _ => Usage::default(),
        }
    }
}

impl Event {
    /// Its kind and its words, if an operator would want it listed.
    pub fn incident(&self) -> Option<(IncidentKind, String)> {
        Some(match &self.kind {
            EventKind::Incident(retry @ Incident::Retry { .. }) => {
                (IncidentKind::Retry, retry.to_string())
            }
            EventKind::Incident(fallback @ Incident::Fallback { .. }) => {
                (IncidentKind::Fallback, fallback.to_string())
            }
            EventKind::Incident(opened @ Incident::BreakerOpened { .. }) => {
                (IncidentKind::Breaker, opened.to_string())
            }
            EventKind::Decided { by, decision } if decision.runs_the_call() => {
                (IncidentKind::Approval, format!("approved by {by}"))
            }
            EventKind::Finished { outcome: Outcome::Error(error), .. }
                if error.kind == crate::ErrorKind::Denied =>
            {
                (IncidentKind::Denial, error.to_string())
            }
            _ => return None,
        })
    }

    /// The status that this event puts its session in, if it changes it.
    pub fn status(&self) -> Option<Status> {
        match &self.kind {
            _ if !self.path.is_root() => None,
            EventKind::Started(Start { subject: Subject::Call(_), .. })
            | EventKind::Input { .. }
            | EventKind::Resumed => Some(Status::Running),
            EventKind::Started(_) | EventKind::Queued { .. } => Some(Status::Queued),
            EventKind::Stopped(ending) => Some(ending.status),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speech {
    User(String),
    Assistant(String),
}

/// Tells a request that is repeated from a new one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub key: Digest,
    pub content: Digest,
}

/// How much of a large value a model is sent. The rest stays one call away, by its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Preview,
    Line,
}

/// Values by their keys.
pub type Facts = BTreeMap<String, String>;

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
    /// The release of the set-up that it stays on, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs_on: Option<ReleaseName>,
    /// The set-up whose release that is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_up: Option<String>,
    pub workspace: Option<Workspace>,
}

/// What a session runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Agent(String),
    Graph(PathBuf),
    /// One call, made by the operator.
    Call(ToolName),
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(name) => write!(formatter, "agent {name}"),
            Self::Graph(file) => write!(formatter, "graph {}", file.display()),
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
    /// Of what else the config adds to each request, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_body: Option<Digest>,
    pub instructions: String,
    /// The tools on offer, as a list of [`crate::ToolSpec`].
    pub tools: Json,
    /// A result of more bytes is sent as a preview.
    #[serde(default)]
    pub largest_result: usize,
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
