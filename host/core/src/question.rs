//! What only a person can settle.

use serde::{Deserialize, Serialize};

use crate::{EventPath, Execution, Json, Outbound, Schema, ToolError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// A call that can change something is about to run.
    Approval { execution: Execution },
    /// A `once` call began and did not answer, so its effect may or may not have happened.
    UnknownOutcome {
        execution: Execution,
        cause: ToolError,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        requests: Vec<Outbound>,
    },
    /// A graph asks. With no schema, the answer is text.
    Value { text: String, schema: Option<Schema> },
}

impl Question {
    /// The call that it is about, if any.
    pub fn execution(&self) -> Option<&Execution> {
        match self {
            Self::Approval { execution } | Self::UnknownOutcome { execution, .. } => {
                Some(execution)
            }
            Self::Value { .. } => None,
        }
    }

    /// What a person means by these words. An approval has its own commands, so that none is given by a slip.
    pub fn read_answer(&self, typed: &str) -> Result<Decision, String> {
        match (self, typed.trim().to_lowercase().as_str()) {
            (Self::Approval { .. }, _) => {
                Err("it waits for an approval, and not for an answer".to_owned())
            }
            (Self::UnknownOutcome { .. }, "happened") => Ok(Decision::Happened),
            (Self::UnknownOutcome { .. }, "not-happened") => Ok(Decision::NotHappened),
            (Self::UnknownOutcome { .. }, "again") => Ok(Decision::Again),
            (Self::UnknownOutcome { .. }, _) => {
                Err("that does not say what became of the call".to_owned())
            }
            (Self::Value { schema: None, .. }, _) => {
                Ok(Decision::Answered(serde_json::Value::from(typed).into()))
            }
            (Self::Value { schema: Some(schema), .. }, _) => schema
                .read_typed(typed)
                .map(|value| Decision::Answered(value.into()))
                .map_err(|why| format!("the answer does not fit: {why}")),
        }
    }

    pub fn is_settled_by(&self, decision: &Decision) -> bool {
        match decision {
            Decision::Approved => matches!(self, Self::Approval { .. }),
            Decision::Denied { .. } => matches!(self, Self::Approval { .. } | Self::Value { .. }),
            Decision::Answered(answer) => {
                matches!(self, Self::Value { schema, .. } if schema.iter().all(|schema| schema.check_json(answer).is_ok()))
            }
            Decision::Happened | Decision::NotHappened | Decision::Again => {
                matches!(self, Self::UnknownOutcome { .. })
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// For [`Question::Value`].
    Answered(Json),
    /// Lets exactly the call that was shown run, once.
    Approved,
    /// The model is told the reason.
    Denied {
        reason: Option<String>,
    },
    /// This and the next two settle a [`Question::UnknownOutcome`].
    Happened,
    NotHappened,
    /// Makes the call again, with the same idempotency key.
    Again,
}

impl Decision {
    pub fn runs_the_call(&self) -> bool {
        matches!(self, Self::Approved | Self::Again)
    }
}

/// A question that is still open.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wait {
    /// The sequence number of the event that asked.
    pub id: u64,
    pub asked: jiff::Timestamp,
    pub path: EventPath,
    pub question: Question,
}
