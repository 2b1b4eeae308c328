//! What a model is told of a call, or of a limit.

use host_core::{ErrorKind, Outcome};

pub(crate) const NOT_FINISHED: &str = "Not finished: the run ended first.";
pub(crate) const IN_DOUBT: &str =
    "Interrupted: it may or may not have taken effect. Find out before calling it again.";

/// Each way of not getting a value reads differently, and says what to do next.
pub(crate) fn outcome(outcome: &Outcome) -> String {
    let error = match outcome {
        Outcome::Value(value) => return value.plain().into_owned(),
        Outcome::NoMatch(what) => {
            return format!(
                "Nothing matched: {what}\nThis is not an error. Widen the search, or report that there is nothing."
            );
        }
        Outcome::Error(error) => error,
    };
    let (heading, advice) = match error.kind {
        ErrorKind::InvalidInput => ("Invalid input", "Correct the arguments and call again."),
        ErrorKind::NotFound => ("Not found", "Check the name, or look up what exists."),
        ErrorKind::Denied => ("Denied", "Do not try again or work around it. Tell the user."),
        ErrorKind::Unavailable => ("Unavailable", "Go on without it, or tell the user."),
        ErrorKind::Timeout => ("Timed out", "Ask for less at once, or tell the user."),
        ErrorKind::Failed => ("Failed", "Try another way, or tell the user."),
    };
    format!("{heading}: {}\n{advice}", error.message)
}

pub(crate) fn rejection(problem: &str) -> String {
    format!("Nothing was run: {problem}. Try again.")
}

pub(crate) fn last_turn(reason: &str) -> String {
    format!(
        "Stop here: {reason}. Call no tool. Give your best answer from what you have, and say what is still open."
    )
}
