//! The one path of every call: allowed? → arguments valid? → approved? → breaker and rate limit →
//! journal the intent → sandbox → journal the result.

mod attempt;
mod inner;
mod progress;
mod replay;

use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Called, Context, Effect, ErrorKind, EventKind, Execution, Incident, Json, Outbound, Outcome,
    Question, Size, Store, StoreError, ToolError, ToolName, ToolSpec, Tools, text,
};
use host_sandbox::{Completion, Nesting, Verdict};

pub(crate) use self::attempt::{Terms, audited};
use self::attempt::{attempt, may_pass, turned_away};
use self::progress::Progress;
use crate::Selection;
use crate::rules::Rules;

/// Models write far less than this, and a plugin's default memory holds little more.
const LARGEST_ARGUMENTS: Size = Size::mebibytes(32);

/// Who must agree to a call that is not `read`.
pub(crate) enum Approval {
    /// A person, except for these tools.
    Unless(Selection),
    /// Nobody: the call is the operator's own act, and gets one attempt.
    OwnAct,
}

pub(crate) struct Gate {
    tools: Vec<Tool>,
    /// Those that `tools` fall back on, which need not be on offer themselves.
    fallbacks: Vec<Tool>,
    specs: Vec<Arc<ToolSpec>>,
    approval: Approval,
    store: Arc<dyn Store>,
    pub(crate) rules: Rules,
}

/// What came of one tool's attempts.
enum Tried {
    Called(Called),
    /// It is away, and another may stand in.
    InVain(Outcome, Vec<Outbound>),
}

#[async_trait]
impl Tools for Gate {
    fn specs(&self) -> &[Arc<ToolSpec>] {
        &self.specs
    }

    async fn call(
        &self,
        name: &ToolName,
        arguments: &Json,
        context: &Context,
    ) -> Result<Called, StoreError> {
        loop {
            let (progress, stand_in) = Progress::at(&context.recorder.state(), &context.path);
            let (among, current) =
                stand_in.as_ref().map_or((&self.tools, name), |other| (&self.fallbacks, other));
            let (outcome, requests) =
                match self.advance(progress, among, current, arguments, context).await? {
                    Tried::Called(called) => return Ok(called),
                    Tried::InVain(outcome, requests) => (outcome, requests),
                };
            let fallback = self.rules.of(name).fallback.filter(|other| {
                stand_in.is_none()
                    && admit(&self.fallbacks, other, arguments, context.ceiling).is_ok()
            });
            let Some((to, Outcome::Error(cause))) = fallback.zip(Some(&outcome)) else {
                return finish(outcome, requests, context).await;
            };
            let (what, to, cause) = (name.to_string(), to.to_string(), cause.to_string());
            context.stage(EventKind::Incident(Incident::Fallback { what, to, cause }))?;
        }
    }
}

impl Gate {
    pub(crate) fn new(
        tools: Vec<Tool>,
        fallbacks: Vec<Tool>,
        approval: Approval,
        store: Arc<dyn Store>,
        rules: Rules,
    ) -> Self {
        let specs = tools.iter().map(|tool| Arc::clone(&tool.spec)).collect();
        Self { specs, tools, fallbacks, approval, store, rules }
    }

    pub(crate) fn equipment(&self) -> crate::equipment::Equipment {
        crate::equipment::of(&[&self.tools[..], &self.fallbacks].concat())
    }

    /// Goes on from where the journal leaves the call.
    async fn advance(
        &self,
        progress: Progress,
        among: &[Tool],
        name: &ToolName,
        arguments: &Json,
        context: &Context,
    ) -> Result<Tried, StoreError> {
        let approved = match progress {
            Progress::Finished(outcome) => return Ok(Tried::Called(Called::Finished(outcome))),
            Progress::Settled(outcome) => {
                return finish(outcome, Vec::new(), context).await.map(Tried::Called);
            }
            Progress::Unsettled => return Ok(Tried::Called(Called::Waiting)),
            Progress::Interrupted(execution) if execution.effect == Effect::Once => {
                let cause = match self.rules.is_shared {
                    true => {
                        "its node lost the session while it ran; if that node is only frozen or cut off, the call may still run"
                    }
                    false => "the host stopped while it ran",
                };
                let cause = ToolError::new(ErrorKind::Failed, cause);
                return self
                    .unknown_outcome(execution, cause, Vec::new(), context)
                    .await
                    .map(Tried::Called);
            }
            Progress::Interrupted(execution) | Progress::Approved(execution) => Some(execution),
            Progress::New | Progress::Unapproved => None,
        };
        let tool = match admit(among, name, arguments, context.ceiling) {
            Ok(tool) => tool,
            Err(refusal) => {
                return finish(Outcome::Error(refusal), Vec::new(), context)
                    .await
                    .map(Tried::Called);
            }
        };
        if let Approval::Unless(listed) = &self.approval
            && needs_approval(tool, listed, &self.rules.second_person)
        {
            // An approval lapses when the plugin or its grants change.
            let mut execution = execution(tool, arguments);
            if let Some(tape) = context.recorder.tape() {
                execution = tape.as_recorded(&context.path, execution);
            }
            if approved.as_ref() != Some(&execution) {
                return context
                    .ask(Question::Approval { execution })
                    .await
                    .map(|()| Tried::Called(Called::Waiting));
            }
        }
        if let Some(tape) = context.recorder.tape() {
            return replay::replay(tape, tool, arguments, context).await;
        }
        match turned_away(&self.rules, tool) {
            Some(refusal) => Ok(Tried::InVain(refusal, Vec::new())),
            None => self.execute(tool, arguments, context).await,
        }
    }

    /// Runs the tool, again where that is safe and may help.
    async fn execute(
        &self,
        tool: &Tool,
        arguments: &Json,
        context: &Context,
    ) -> Result<Tried, StoreError> {
        let (name, effect) = (&tool.spec.name, tool.spec.effect);
        let retries =
            if matches!(self.approval, Approval::OwnAct) { 0 } else { self.rules.retries(tool) };
        let mut failures = 0;
        let is_held = || context.cancel.is_cancelled() || self.rules.brake(tool).is_some();
        loop {
            if context.pause.is_cancelled() {
                return Ok(Tried::Called(Called::Cancelled));
            }
            let completion = attempt(tool, arguments, self.terms(context)).await?;
            let may_pass = may_pass(&completion);
            let Completion { verdict, requests, retry_after, .. } = completion;
            let cause = match verdict {
                Verdict::Interrupted(cause) if effect == Effect::Once => {
                    return self
                        .unknown_outcome(execution(tool, arguments), cause, requests, context)
                        .await
                        .map(Tried::Called);
                }
                Verdict::Interrupted(_) | Verdict::NotBegun(_) if is_held() => {
                    return Ok(Tried::Called(Called::Cancelled));
                }
                Verdict::Interrupted(cause) | Verdict::Answered(Outcome::Error(cause))
                    if may_pass && effect != Effect::Once =>
                {
                    cause
                }
                verdict => {
                    return finish(verdict.into_outcome(), requests, context)
                        .await
                        .map(Tried::Called);
                }
            };
            failures += 1;
            if failures > retries
                || !context
                    .back_off(name.as_str(), cause.to_string(), failures, retry_after)
                    .await?
            {
                return Ok(Tried::InVain(Outcome::Error(cause), requests));
            }
        }
    }

    fn terms(&self, context: &Context) -> Terms {
        Terms {
            store: Arc::clone(&self.store),
            rules: self.rules.clone(),
            recorder: Some(Arc::clone(&context.recorder)),
            observer: Arc::clone(context.recorder.observer()),
            path: context.path.clone(),
            user: context.user.clone(),
            idempotency_key: context.recorder.idempotency_key(&context.path),
            deadline: context.deadline,
            cancel: context.cancel.clone(),
            nesting: Nesting::Outermost,
        }
    }

    async fn unknown_outcome(
        &self,
        execution: Execution,
        mut cause: ToolError,
        requests: Vec<Outbound>,
        context: &Context,
    ) -> Result<Called, StoreError> {
        match self.approval {
            Approval::Unless(_) => context
                .ask(Question::UnknownOutcome { execution, cause, requests })
                .await
                .map(|()| Called::Waiting),
            Approval::OwnAct => {
                cause.message += "; its effect may or may not have happened";
                finish(Outcome::Error(cause), requests, context).await
            }
        }
    }
}

/// The tool, if it is among `tools`, is no stronger than `ceiling`, and the arguments fit it.
pub(crate) fn admit<'a>(
    tools: &'a [Tool],
    name: &ToolName,
    arguments: &Json,
    ceiling: Effect,
) -> Result<&'a Tool, ToolError> {
    let tool = tools.iter().find(|tool| tool.spec.name == *name).ok_or_else(|| {
        let advice = text::suggest(name.as_str(), tools.iter().map(|tool| tool.spec.name.as_str()));
        ToolError::new(ErrorKind::NotFound, format!("there is no tool `{name}` ({advice})"))
    })?;
    if tool.spec.effect > ceiling {
        let message = format!(
            "it is `{}`, and no grant lets a tool that is `{ceiling}` call a stronger one",
            tool.spec.effect
        );
        return Err(ToolError::new(ErrorKind::Denied, message));
    }
    let fits = match arguments.as_str().len() <= LARGEST_ARGUMENTS.0 {
        true => tool.spec.input_schema.check_json(arguments),
        false => Err(format!("the arguments are over the limit of {LARGEST_ARGUMENTS}")),
    };
    fits.map(|()| tool).map_err(|problem| ToolError::new(ErrorKind::InvalidInput, problem))
}

pub(crate) fn execution(tool: &Tool, arguments: &Json) -> Execution {
    Execution {
        tool: tool.spec.name.clone(),
        arguments: arguments.clone(),
        effect: tool.spec.effect,
        pin: tool.plugin.pin,
        grants: tool.plugin.reach.clone(),
    }
}

pub(crate) fn needs_approval(
    tool: &Tool,
    auto_approve: &Selection,
    second_person: &Selection,
) -> bool {
    (tool.spec.effect != Effect::Read && !auto_approve.contains(&tool.spec.name))
        || second_person.contains(&tool.spec.name)
}

async fn finish(
    outcome: Outcome,
    requests: Vec<Outbound>,
    context: &Context,
) -> Result<Called, StoreError> {
    context.record(EventKind::Finished { outcome: outcome.clone(), requests }).await?;
    Ok(Called::Finished(outcome))
}
