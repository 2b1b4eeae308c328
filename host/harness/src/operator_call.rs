//! One call with no model, made by the operator: one attempt, and no question.

use std::time::Duration;

use host_core::{
    Act, AuditRecord, Budget, Called, Context, Effect, Ending, ErrorKind, EventKind, EventPath,
    Json, Outcome, SessionId, Status, Subject, ToolName, Tools, Workspace, text,
};
use host_sandbox::Verdict;
use tokio::time::Instant;

use crate::gate::{self, Approval, Gate, Terms};
use crate::{Error, Harness, Selection, Watch};

/// The call's own timeout ends it long before this.
const NO_DEADLINE: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

const AUDITED_CHARACTERS: usize = 200;

#[derive(Debug)]
pub struct CallReport {
    pub outcome: Outcome,
    /// A call that can change anything is journalled as a session of its own.
    pub session: Option<SessionId>,
}

impl Harness {
    pub async fn call(
        &self,
        name: &ToolName,
        arguments: &Json,
        workspace: Option<Workspace>,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let selection = Selection::one(name.as_str());
        let (tools, store) =
            tokio::join!(self.select(&selection, workspace.as_ref()), self.store());
        let (gate, store) = (Gate::new(tools?, Approval::OwnAct), store?);
        let tool = match gate.admit(name, arguments, Effect::Once) {
            Ok(tool) => tool,
            Err(refusal) => {
                return Ok(CallReport { outcome: Outcome::Error(refusal), session: None });
            }
        };
        if tool.spec.effect != Effect::Read {
            return self.journalled_call(&gate, name, arguments, workspace, watch).await;
        }
        let idempotency_key = SessionId::random().to_string();
        let terms =
            Terms { idempotency_key, deadline: Instant::now() + NO_DEADLINE, cancel: watch.cancel };
        let completion = gate::run(tool, arguments, terms).await;
        watch.observer.printed(&EventPath::root(), &completion.printed);
        let outcome = match completion.verdict {
            Verdict::Answered(outcome) => outcome,
            Verdict::Interrupted(error) => Outcome::Error(error),
        };
        let act = Act::Read {
            tool: name.clone(),
            pin: tool.plugin.pin,
            arguments: text::clip(arguments.as_str(), AUDITED_CHARACTERS).into_owned(),
            outcome: outcome.label().to_owned(),
        };
        store.audit(AuditRecord::now(self.user.clone(), act));
        Ok(CallReport { outcome, session: None })
    }

    async fn journalled_call(
        &self,
        gate: &Gate,
        name: &ToolName,
        arguments: &Json,
        workspace: Option<Workspace>,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let recorder = self.claim(SessionId::random(), &watch).await?;
        self.begin(&recorder, Subject::Call(name.clone()), workspace).await?;
        let context = Context {
            recorder,
            path: EventPath::root().call(0),
            user: self.user.clone(),
            deadline: Instant::now() + NO_DEADLINE,
            budget: Budget::new(0),
            cancel: watch.cancel,
            ceiling: Effect::Once,
        };
        let outcome = match gate.call(name, arguments, &context).await? {
            Called::Finished(outcome) => outcome,
            Called::Waiting | Called::Cancelled => {
                Outcome::error(ErrorKind::Failed, "it was cancelled")
            }
        };
        let ending = match &outcome {
            Outcome::Error(error) => Ending::without_answer(Status::Failed, error.to_string()),
            Outcome::Value(_) | Outcome::NoMatch(_) => {
                Ending::without_answer(Status::Done, "the tool answered")
            }
        };
        context.recorder.record(&EventPath::root(), EventKind::Stopped(ending)).await?;
        Ok(CallReport { outcome, session: Some(context.recorder.session().clone()) })
    }
}
