//! What only a person can settle.

use serde::{Deserialize, Serialize};

use crate::{EventPath, Execution, Outbound, ToolError};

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
