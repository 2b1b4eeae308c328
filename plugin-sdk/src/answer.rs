//! The ways in which a tool can answer.

use std::{fmt, io};

use crate::bindings::agent_host::plugin::types;
pub use crate::bindings::agent_host::plugin::types::ErrorKind;

/// What a tool or a helper gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The answer of a tool that looks for something. Finding nothing is not an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found<T> {
    Match(T),
    /// Says what was looked for.
    Nothing(String),
}

/// A failed call. A model reads the message, so say what went wrong and what to try.
///
/// `?` turns any error into one of kind `Failed`, and an I/O error into the kind that fits it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    /// A model reads the message, so say what went wrong and what to try.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// The arguments are wrong, and the model can correct them.
    pub fn invalid_input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// Something that the arguments name is not there. For a search with no hits, give [`Found::Nothing`].
    pub fn not_found(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// It is not allowed.
    pub fn denied(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    /// Nothing was done, and it may work later. The host tries a `read` or `idempotent` tool again.
    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// Any other failure.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// Puts what the error is about in front of its message.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{subject}: {}", self.message))
    }

    pub(crate) fn from_wit(error: types::Error) -> Self {
        Self { kind: error.kind, message: error.message }
    }

    pub(crate) fn into_wit(self) -> types::Error {
        types::Error { kind: self.kind, message: self.message }
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let error: &dyn std::error::Error = &error;
        let kind = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::NotFound) => ErrorKind::NotFound,
            Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem) => {
                ErrorKind::Denied
            }
            Some(io::ErrorKind::IsADirectory | io::ErrorKind::NotADirectory) => {
                ErrorKind::InvalidInput
            }
            Some(io::ErrorKind::TimedOut) => ErrorKind::Timeout,
            Some(_) | None => ErrorKind::Failed,
        };
        let causes = std::iter::successors(Some(error), |&error| error.source());
        Self::new(kind, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
