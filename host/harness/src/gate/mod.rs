//! The one path of every call: allowed? → arguments valid? → approved? → journal the intent →
//! sandbox → journal the result.

mod attempt;
mod progress;

use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Called, Context, Effect, ErrorKind, EventKind, Execution, Json, Outbound, Outcome, Question,
    Size, Store, StoreError, ToolError, ToolName, ToolSpec, Tools, text,
};
use host_sandbox::{Completion, Nesting, Verdict};

use self::attempt::attempt;
pub(crate) use self::attempt::{Terms, audited};
use self::progress::Progress;
use crate::Selection;

/// Models write far less than this, and a plugin's default memory holds little more.
const LARGEST_ARGUMENTS: Size = Size::mebibytes(32);

/// Who must agree to a call that is not `read`.
pub(crate) enum Approval {
    /// A person, except for these tools.
    Unless(Selection),
    /// Nobody: the call is the operator's own act.
    OwnAct,
}

pub(crate) struct Gate {
    tools: Vec<Tool>,
    specs: Vec<Arc<ToolSpec>>,
    approval: Approval,
    store: Arc<dyn Store>,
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
        let progress = Progress::at(&context.recorder.state(), &context.path);
        let approved = match progress {
            Progress::Finished(outcome) => return Ok(Called::Finished(outcome)),
            Progress::Settled(outcome) => return finish(outcome, Vec::new(), context).await,
            Progress::Unsettled => return Ok(Called::Waiting),
            Progress::Interrupted(execution) if execution.effect == Effect::Once => {
                let cause = ToolError::new(ErrorKind::Failed, "the host stopped while it ran");
                return self.unknown_outcome(execution, cause, Vec::new(), context).await;
            }
            Progress::Interrupted(execution) | Progress::Approved(execution) => Some(execution),
            Progress::New | Progress::Unapproved => None,
        };
        let tool = match admit(&self.tools, name, arguments, context.ceiling) {
            Ok(tool) => tool,
            Err(refusal) => return finish(Outcome::Error(refusal), Vec::new(), context).await,
        };
        let execution = execution(tool, arguments);
        // An approval lapses when the plugin or its grants change.
        if self.needs_approval(tool) && approved.as_ref() != Some(&execution) {
            return ask(Question::Approval { execution }, context).await;
        }
        self.execute(tool, execution, context).await
    }
}

impl Gate {
    pub(crate) fn new(tools: Vec<Tool>, approval: Approval, store: Arc<dyn Store>) -> Self {
        Self {
            specs: tools.iter().map(|tool| Arc::clone(&tool.spec)).collect(),
            tools,
            approval,
            store,
        }
    }

    fn needs_approval(&self, tool: &Tool) -> bool {
        match &self.approval {
            Approval::Unless(listed) => needs_approval(tool, listed),
            Approval::OwnAct => false,
        }
    }

    /// Journals the intent, runs the tool, and journals what came of it.
    async fn execute(
        &self,
        tool: &Tool,
        execution: Execution,
        context: &Context,
    ) -> Result<Called, StoreError> {
        context.record(EventKind::Intent(execution.clone())).await?;
        let Completion { verdict, requests, .. } =
            attempt(tool, &execution.arguments, self.terms(context)).await;
        match verdict {
            Verdict::Interrupted(cause) if execution.effect == Effect::Once => {
                self.unknown_outcome(execution, cause, requests, context).await
            }
            Verdict::Interrupted(_) if context.cancel.is_cancelled() => Ok(Called::Cancelled),
            verdict => finish(verdict.into_outcome(), requests, context).await,
        }
    }

    fn terms(&self, context: &Context) -> Terms {
        Terms {
            store: Arc::clone(&self.store),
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
            Approval::Unless(_) => {
                ask(Question::UnknownOutcome { execution, cause, requests }, context).await
            }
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

pub(crate) fn needs_approval(tool: &Tool, auto_approve: &Selection) -> bool {
    tool.spec.effect != Effect::Read && !auto_approve.contains(&tool.spec.name)
}

async fn ask(question: Question, context: &Context) -> Result<Called, StoreError> {
    let is_open = context
        .recorder
        .state()
        .waits
        .iter()
        .any(|wait| wait.path == context.path && wait.question == question);
    if !is_open {
        context.record(EventKind::Asked(question)).await?;
    }
    Ok(Called::Waiting)
}

async fn finish(
    outcome: Outcome,
    requests: Vec<Outbound>,
    context: &Context,
) -> Result<Called, StoreError> {
    context.record(EventKind::Finished { outcome: outcome.clone(), requests }).await?;
    Ok(Called::Finished(outcome))
}
