//! A call in a replay, whose outcome is the recorded one.

use host_catalog::Tool;
use host_core::{
    Called, Context, ErrorKind, EventKind, Incident, Json, Outcome, Question, StoreError, Tape,
};

use super::{Tried, execution, finish};

pub(super) async fn replay(
    tape: &Tape,
    tool: &Tool,
    arguments: &Json,
    context: &Context,
) -> Result<Tried, StoreError> {
    // A breaker, a brake or a deadline can end a call before it begins.
    let was_held_back = match tape.next(&context.path) {
        Some(EventKind::Finished { outcome: Outcome::Error(error), .. }) => error.kind.may_pass(),
        next => matches!(next, Some(EventKind::Incident(_))),
    };
    if !was_held_back {
        context.stage(EventKind::Intent(
            tape.as_recorded(&context.path, execution(tool, arguments)),
        ))?;
    }
    Ok(Tried::Called(match tape.answer(&context.path).await {
        Some(EventKind::Finished { outcome, requests }) => {
            finish(outcome, requests, context).await?
        }
        Some(EventKind::Asked(question @ Question::UnknownOutcome { .. })) => {
            context.ask(question).await.map(|()| Called::Waiting)?
        }
        Some(EventKind::Incident(Incident::Fallback { cause, .. })) => {
            return Ok(Tried::InVain(Outcome::error(ErrorKind::Unavailable, cause), Vec::new()));
        }
        _ => Called::Cancelled,
    }))
}
