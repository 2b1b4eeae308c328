//! The one path of every call: allowed? → arguments valid? → approved? → journal the intent →
//! sandbox → journal the result.

mod progress;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Called, Context, Effect, ErrorKind, EventKind, Execution, Json, Outbound, Outcome, Question,
    StoreError, ToolError, ToolName, ToolSpec, Tools, text,
};
use host_sandbox::{Completion, Invocation, Verdict};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::progress::Progress;
use crate::Selection;

/// Models write far less than this, and a plugin's default memory holds little more.
const LARGEST_ARGUMENTS: host_core::Size = host_core::Size::mebibytes(32);

/// Who must agree to a call that is not `read`.
pub(crate) enum Approval {
    /// A person, except for these tools.
    Unless(Selection),
    /// Nobody: the call is the operator's own act.
    OwnAct,
}

pub(crate) struct Gate {
    tools: HashMap<ToolName, Tool>,
    specs: Vec<Arc<ToolSpec>>,
    approval: Approval,
}

/// What a call needs from whoever makes it.
pub(crate) struct Terms {
    pub(crate) idempotency_key: String,
    pub(crate) deadline: Instant,
    pub(crate) cancel: CancellationToken,
}

impl Gate {
    pub(crate) fn new(tools: Vec<Tool>, approval: Approval) -> Self {
        let specs = tools.iter().map(|tool| Arc::clone(&tool.spec)).collect();
        Self {
            tools: tools.into_iter().map(|tool| (tool.spec.name.clone(), tool)).collect(),
            specs,
            approval,
        }
    }

    /// The tool, if it is allowed and the arguments fit it.
    pub(crate) fn admit(
        &self,
        name: &ToolName,
        arguments: &Json,
        ceiling: Effect,
    ) -> Result<&Tool, ToolError> {
        let tool = self.tools.get(name).ok_or_else(|| {
            let advice =
                text::suggest(name.as_str(), self.specs.iter().map(|spec| spec.name.as_str()));
            ToolError::new(ErrorKind::NotFound, format!("there is no tool `{name}` ({advice})"))
        })?;
        if tool.spec.effect > ceiling {
            let message = format!(
                "`{name}` is `{}`, and a `{ceiling}` tool may call nothing stronger",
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

    fn needs_approval(&self, tool: &Tool) -> bool {
        match &self.approval {
            Approval::Unless(listed) => {
                tool.spec.effect != Effect::Read && !listed.contains(&tool.spec.name)
            }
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
        let terms = Terms {
            idempotency_key: context.recorder.idempotency_key(&context.path),
            deadline: context.deadline,
            cancel: context.cancel.clone(),
        };
        let Completion { verdict, requests, printed } =
            run(tool, &execution.arguments, terms).await;
        context.recorder.observer().printed(&context.path, &printed);
        let is_once = execution.effect == Effect::Once;
        match verdict {
            // Whatever the tool gave up waiting for may still have happened.
            Verdict::Interrupted(cause)
            | Verdict::Answered(Outcome::Error(
                cause @ ToolError { kind: ErrorKind::Timeout, .. },
            )) if is_once => self.unknown_outcome(execution, cause, requests, context).await,
            Verdict::Interrupted(_) if context.cancel.is_cancelled() => Ok(Called::Cancelled),
            Verdict::Interrupted(error) => finish(Outcome::Error(error), requests, context).await,
            Verdict::Answered(outcome) => finish(outcome, requests, context).await,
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
        let tool = match self.admit(name, arguments, context.ceiling) {
            Ok(tool) => tool,
            Err(refusal) => return finish(Outcome::Error(refusal), Vec::new(), context).await,
        };
        let execution = Execution {
            tool: name.clone(),
            arguments: arguments.clone(),
            effect: tool.spec.effect,
            pin: tool.plugin.pin,
            grants: tool.plugin.capabilities.reach(),
        };
        // An approval lapses when the plugin or its grants change.
        if self.needs_approval(tool) && approved.as_ref() != Some(&execution) {
            return ask(Question::Approval { execution }, context).await;
        }
        self.execute(tool, execution, context).await
    }
}

/// One attempt in the sandbox, with the answer checked against the tool's own schema.
pub(crate) async fn run(tool: &Tool, arguments: &Json, terms: Terms) -> Completion {
    let invocation = Invocation {
        tool: Arc::clone(&tool.export),
        arguments: arguments.clone(),
        idempotency_key: terms.idempotency_key,
        effect: tool.spec.effect,
        capabilities: Arc::clone(&tool.plugin.capabilities),
        limits: tool.plugin.limits,
        deadline: terms.deadline,
        cancel: terms.cancel,
    };
    let mut completion = tool.plugin.program.call(invocation).await;
    if let Verdict::Answered(Outcome::Value(value)) = &completion.verdict
        && let Err(problem) = tool.spec.output_schema.check_json(value)
    {
        let message =
            format!("the tool ran, but its answer does not fit its own schema: {problem}");
        completion.verdict = Verdict::Answered(Outcome::error(ErrorKind::Failed, message));
    }
    completion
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
