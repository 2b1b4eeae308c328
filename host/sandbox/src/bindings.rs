//! The host's side of `wit/plugin.wit`.

use host_core::{ErrorKind, Outcome, ToolError};

pub(crate) use self::agent_host::plugin as imports;
use self::imports::types;

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: { default: async },
    exports: { default: async },
});

impl types::Host for crate::instance::State {}

impl From<types::Error> for ToolError {
    fn from(error: types::Error) -> Self {
        let kind = match error.kind {
            types::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
            types::ErrorKind::NotFound => ErrorKind::NotFound,
            types::ErrorKind::Denied => ErrorKind::Denied,
            types::ErrorKind::Unavailable => ErrorKind::Unavailable,
            types::ErrorKind::Timeout => ErrorKind::Timeout,
            types::ErrorKind::Failed => ErrorKind::Failed,
        };
        Self::new(kind, error.message)
    }
}

impl From<ToolError> for types::Error {
    fn from(error: ToolError) -> Self {
        let kind = match error.kind {
            ErrorKind::InvalidInput => types::ErrorKind::InvalidInput,
            ErrorKind::NotFound => types::ErrorKind::NotFound,
            ErrorKind::Denied => types::ErrorKind::Denied,
            ErrorKind::Unavailable => types::ErrorKind::Unavailable,
            ErrorKind::Timeout => types::ErrorKind::Timeout,
            ErrorKind::Failed => types::ErrorKind::Failed,
        };
        Self { kind, message: error.message }
    }
}

/// An outcome as a guest gets it.
pub(crate) fn answer(outcome: Outcome) -> Result<types::Answer, types::Error> {
    match outcome {
        Outcome::Value(value) => Ok(types::Answer::Value(value.to_string())),
        Outcome::NoMatch(what) => Ok(types::Answer::NoMatch(what)),
        Outcome::Error(error) => Err(error.into()),
    }
}
