use host_core::{Fault, Faults, HOST, StoreError};

/// Why something could not be begun or recorded. A run that begins and goes badly is a
/// [`crate::Report`], and not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request or the config is wrong.
    #[error(transparent)]
    Usage(#[from] Faults),
    /// A plugin that is needed did not load.
    #[error(transparent)]
    Plugin(Faults),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Each cause, with what to do about it.
    pub fn into_faults(self) -> Faults {
        match self {
            Self::Usage(faults) | Self::Plugin(faults) => faults,
            Self::Store(error) => Fault::new(
                host_core::text::with_causes(&error),
                format!("see what `{HOST} doctor` says of the store"),
            )
            .into(),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Usage(fault.into())
    }
}
