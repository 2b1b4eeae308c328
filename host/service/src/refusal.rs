use host_core::{Faults, StoreError, text};
use host_harness::Error;

/// Why a caller's request was not carried out. The text is for that caller to read.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("a valid token is needed, as `Authorization: Bearer TOKEN`")]
    Unknown,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{why}")]
    Busy { why: String, seconds: u64 },
    /// With the operator's message.
    #[error("{0}")]
    Braked(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Refusal {
    /// The cause may name the host's files, so it goes to the log alone.
    pub(crate) fn not_ready(cause: &str) -> Self {
        crate::log("error", "a request could not be served", serde_json::json!({"cause": cause}));
        Self::Unavailable("the host cannot do this now; its log says why".to_owned())
    }
}

pub(crate) fn words(faults: &Faults) -> String {
    text::list(faults.0.iter().map(|fault| &fault.message))
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Owned(session) => {
                Self::Conflict(format!("session {session} is in the middle of a run"))
            }
            error => Self::not_ready(&text::with_causes(&error)),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            // A fault with a place is in one of the operator's files.
            Error::Usage(faults) if faults.0.iter().all(|fault| fault.place.is_none()) => {
                Self::Conflict(words(&faults))
            }
            Error::Usage(faults) | Error::Plugin(faults) => Self::not_ready(&faults.to_string()),
        }
    }
}
