use std::process::ExitCode;

use host_core::Status;
use host_harness::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    Partial = 4,
    /// What a shell reports for Ctrl-C.
    Cancelled = 130,
}

impl Exit {
    pub(crate) fn done_if(is_well: bool) -> Self {
        if is_well { Self::Done } else { Self::Failed }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Done => Self::Done,
            Status::Waiting => Self::Waiting,
            Status::Partial => Self::Partial,
            Status::Cancelled => Self::Cancelled,
            Status::Failed | Status::Queued | Status::Running => Self::Failed,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Usage(_) => Self::Usage,
            Error::Plugin(_) | Error::Store(_) => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
