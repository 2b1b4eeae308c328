//! How far one call has come: a fold over the events at its path.

use host_core::{
    Decision, ErrorKind, EventKind, EventPath, Execution, Incident, Outcome, Question,
    SessionState, ToolName,
};

pub(super) enum Progress {
    New,
    /// It waits for an approval.
    Unapproved,
    /// A person has agreed to one run of exactly this.
    Approved(Execution),
    /// It began, and the journal says no more.
    Interrupted(Execution),
    /// It waits for a person to say whether it happened.
    Unsettled,
    /// A person has given it this outcome, which is not yet recorded.
    Settled(Outcome),
    Finished(Outcome),
}

impl Progress {
    /// Gives the tool that it has fallen back on, too.
    pub(super) fn at(session: &SessionState, path: &EventPath) -> (Self, Option<ToolName>) {
        let (mut progress, mut asked, mut stand_in) = (Self::New, None, None);
        for event in session.at(path) {
            progress = match event {
                EventKind::Asked(Question::Approval { execution }) => {
                    asked = Some(execution);
                    Self::Unapproved
                }
                EventKind::Asked(Question::UnknownOutcome { execution, .. }) => {
                    asked = Some(execution);
                    Self::Unsettled
                }
                EventKind::Decided { decision, .. } => {
                    asked.take().map_or(progress, |execution| decided(execution, decision))
                }
                EventKind::Intent(execution) => Self::Interrupted(execution.clone()),
                EventKind::Finished { outcome, .. } => Self::Finished(outcome.clone()),
                EventKind::Incident(Incident::Fallback { to, .. }) => {
                    stand_in = to.parse().ok();
                    Self::New
                }
                _ => progress,
            };
        }
        (progress, stand_in)
    }
}

fn decided(execution: &Execution, decision: &Decision) -> Progress {
    Progress::Settled(match decision {
        Decision::Approved | Decision::Again => {
            return Progress::Approved(execution.clone());
        }
        Decision::Answered(value) => Outcome::Value(value.clone()),
        Decision::Denied { reason: None } => {
            Outcome::error(ErrorKind::Denied, "a person refused this call")
        }
        Decision::Denied { reason: Some(reason) } => {
            Outcome::error(ErrorKind::Denied, format!("a person refused this call: {reason}"))
        }
        Decision::Happened => {
            let said = "The call's result was lost, and a person confirms that it took effect.";
            Outcome::Value(serde_json::Value::from(said).into())
        }
        Decision::NotHappened => Outcome::error(
            ErrorKind::Failed,
            "the call was interrupted, and a person confirms that it took no effect",
        ),
    })
}
