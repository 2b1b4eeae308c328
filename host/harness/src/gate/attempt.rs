//! One attempt in the sandbox.

use std::sync::Arc;

use host_catalog::{Code, Tool};
use host_core::{
    Act, AuditRecord, Effect, ErrorKind, EventKind, EventPath, Health, Incident, Json, Observer,
    Outcome, Recorder, Store, StoreError, ToolError, UserName, text,
};
use host_sandbox::{Completion, Invocation, Limits, Nesting, Verdict};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::execution;
use super::inner::Outer;
use crate::Braked;
use crate::rules::Rules;

const AUDITED_CHARACTERS: usize = 200;

/// What a call needs from whoever makes it.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) rules: Rules,
    /// `None` for a `read` call outside a session.
    pub(crate) recorder: Option<Arc<Recorder>>,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) path: EventPath,
    pub(crate) user: UserName,
    pub(crate) idempotency_key: String,
    pub(crate) deadline: Instant,
    pub(crate) cancel: CancellationToken,
    pub(crate) nesting: Nesting,
}

/// The outcome of a call to a tool whose breaker is open.
pub(super) fn turned_away(rules: &Rules, tool: &Tool) -> Option<Outcome> {
    let message = "it keeps failing, so its breaker is open and it is not called for now";
    rules
        .guard(&tool.spec.name)
        .turns_away()
        .then(|| Outcome::error(ErrorKind::Unavailable, message))
}

/// Whether the failure may have its cause outside the call. With no such cause, a fresh instance fails alike.
pub(super) fn may_pass(completion: &Completion) -> bool {
    let (Verdict::Interrupted(error) | Verdict::Answered(Outcome::Error(error))) =
        &completion.verdict
    else {
        return false;
    };
    match error.kind {
        ErrorKind::Unavailable | ErrorKind::Timeout => true,
        ErrorKind::Failed => completion.requests.iter().any(|sent| sent.slot.starts_with("http.")),
        ErrorKind::InvalidInput | ErrorKind::NotFound | ErrorKind::Denied => false,
    }
}

/// For a call that is never tried again.
pub(super) async fn only_attempt(
    tool: &Tool,
    arguments: &Json,
    terms: Terms,
) -> Result<Completion, StoreError> {
    match turned_away(&terms.rules, tool) {
        Some(refusal) => Ok(Verdict::Answered(refusal).into()),
        None => attempt(tool, arguments, terms).await,
    }
}

/// Waits for the tool's turn, journals the intent, runs it, and tells its breaker how that went.
pub(super) async fn attempt(
    tool: &Tool,
    arguments: &Json,
    terms: Terms,
) -> Result<Completion, StoreError> {
    let (brakes, cancel) = (Arc::clone(&terms.rules.brakes), terms.cancel.child_token());
    let attempting = attempt_unbraked(tool, arguments, Terms { cancel: cancel.clone(), ..terms });
    brakes.guard(&Braked::Tool(tool.spec.name.clone()), &cancel, attempting).await
}

async fn attempt_unbraked(
    tool: &Tool,
    arguments: &Json,
    terms: Terms,
) -> Result<Completion, StoreError> {
    let (recorder, path, deadline, cancel) =
        (terms.recorder.clone(), terms.path.clone(), terms.deadline, terms.cancel.clone());
    let guard = terms.rules.guard(&tool.spec.name);
    let turn = guard.admit(deadline, &cancel);
    let pass = match &recorder {
        Some(recorder) => recorder.flushing(turn).await?,
        None => turn.await,
    };
    let Some(pass) = pass else {
        let why = match terms.rules.brake(tool) {
            Some(brake) => {
                ToolError::new(ErrorKind::Unavailable, format!("a brake is on: {}", brake.message))
            }
            None => ToolError::new(ErrorKind::Timeout, "it was not begun: no time was left for it"),
        };
        return Ok(Verdict::NotBegun(why).into());
    };
    if let Some(recorder) = &recorder {
        recorder.record(&path, EventKind::Intent(execution(tool, arguments))).await?;
    }
    let completion = run(tool, arguments, terms).await;
    let health = match may_pass(&completion) {
        _ if cancel.is_cancelled() || Instant::now() >= deadline => Health::Unknown,
        true => Health::Down,
        false => Health::Up,
    };
    if let (true, Some(recorder)) = (pass.report(health), &recorder) {
        recorder.stage(
            &path,
            EventKind::Incident(Incident::BreakerOpened { what: tool.spec.name.to_string() }),
        )?;
    }
    Ok(completion)
}

/// Runs the tool, and checks its answer against its own schema. A `once` call that may have taken
/// effect without saying so comes back as interrupted.
async fn run(tool: &Tool, arguments: &Json, terms: Terms) -> Completion {
    let outer = Arc::new(Outer::new(tool, &terms));
    let (leash, limits) = (outer.leash(), tool.plugin.limits);
    let timeout = terms.rules.of(&tool.spec.name).timeout.unwrap_or(limits.timeout);
    let invocation = Invocation {
        tool: Arc::clone(&tool.export),
        arguments: arguments.clone(),
        idempotency_key: terms.idempotency_key,
        effect: tool.spec.effect,
        capabilities: Arc::clone(&tool.plugin.capabilities),
        limits: Limits { timeout, ..limits },
        deadline: terms.deadline,
        cancel: terms.cancel,
        services: Some(outer.clone()),
        nesting: terms.nesting,
    };
    let stand_in = terms.rules.stand_in.as_ref();
    let mut completion = match (
        stand_in.and_then(|stand_in| stand_in.tool(&tool.spec.name, arguments)),
        &tool.plugin.code,
    ) {
        (Some(canned), _) => Verdict::Answered(canned).into(),
        (None, Code::Component(program)) => program.call(invocation).await,
        // Nothing could keep it from the real world.
        (None, Code::Native(_)) if stand_in.is_some() => Verdict::Answered(Outcome::error(
            ErrorKind::Failed,
            "a native tool does not run in an eval; give it a canned answer",
        ))
        .into(),
        (None, Code::Native(native)) => native.call(invocation, terms.user).await.into(),
    };
    terms.observer.printed(&terms.path, &completion.printed);
    // An inner call that the deadline cut off ends, and is journalled, before this one.
    drop(leash);
    let doubt = outer.doubt().await;

    completion.verdict = match (completion.verdict, doubt) {
        (Verdict::Answered(_), Some(doubt)) => Verdict::Interrupted(doubt),
        // Whatever the tool gave up waiting for may still have happened.
        (Verdict::Answered(Outcome::Error(error)), _)
            if error.kind == ErrorKind::Timeout && tool.spec.effect == Effect::Once =>
        {
            Verdict::Interrupted(error)
        }
        (Verdict::Answered(Outcome::Value(value)), _)
            if let Err(problem) = tool.spec.output_schema.check_json(&value) =>
        {
            let message =
                format!("the tool ran, but its answer does not fit its own schema: {problem}");
            Verdict::Answered(Outcome::error(ErrorKind::Failed, message))
        }
        (verdict, _) => verdict,
    };
    completion
}

/// A `read` call outside a session, which leaves only a short record.
pub(crate) async fn audited(
    tool: &Tool,
    arguments: &Json,
    terms: Terms,
) -> Result<Outcome, StoreError> {
    let (store, user) = (Arc::clone(&terms.store), terms.user.clone());
    let outcome = only_attempt(tool, arguments, terms).await?.verdict.into_outcome();
    let act = Act::Read {
        tool: tool.spec.name.clone(),
        pin: tool.plugin.pin,
        arguments: text::clip(arguments.as_str(), AUDITED_CHARACTERS).into_owned(),
        outcome: outcome.label().to_owned(),
    };
    store.audit(AuditRecord::now(user, act));
    Ok(outcome)
}
