//! What an operator would want to hear of.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stands before a model's name, to tell it from a tool's.
pub const MODEL_LABEL: &str = "model ";

/// What the host did about a tool or a model that failed. `what` is its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Incident {
    Retry { what: String, cause: String, wait_ms: u64 },
    BreakerOpened { what: String },
    Fallback { what: String, to: String, cause: String },
}

impl fmt::Display for Incident {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry { what, cause, wait_ms } => {
                write!(formatter, "trying {what} again in {wait_ms} ms: {cause}")
            }
            Self::BreakerOpened { what } => write!(formatter, "the breaker of {what} has opened"),
            Self::Fallback { what, to, cause } => {
                write!(formatter, "falling back from {what} to {to}: {cause}")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IncidentKind {
    Retry,
    Fallback,
    Breaker,
    Denial,
    Approval,
}

impl IncidentKind {
    pub const ALL: [Self; 5] =
        [Self::Retry, Self::Fallback, Self::Breaker, Self::Denial, Self::Approval];

    pub fn label(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Fallback => "fallback",
            Self::Breaker => "breaker",
            Self::Denial => "denial",
            Self::Approval => "approval",
        }
    }
}

impl Incident {
    /// The tool's name, or the model's after [`MODEL_LABEL`].
    pub fn subject(&self) -> &str {
        let (Self::Retry { what, .. } | Self::BreakerOpened { what } | Self::Fallback { what, .. }) =
            self;
        what
    }
}
