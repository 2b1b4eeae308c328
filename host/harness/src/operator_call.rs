//! One call with no model, made by the operator: one attempt, and no question.

use host_core::{
    Called, Context, Effect, Ending, ErrorKind, EventKind, EventPath, Json, Outcome, SessionId,
    Span, Status, Subject, ToolName, Tools, Workspace,
};
use host_sandbox::Nesting;
use std::sync::Arc;
use tokio::time::Instant;

use crate::gate::{self, Approval, Gate, Terms};
use crate::{AgentSettings, Error, Harness, Selection, Watch};
use host_catalog::{Purpose, Tool};
use host_core::{Decision, Execution, Faults, Question, ToolSpec};

#[derive(Debug)]
pub struct CallReport {
    pub outcome: Outcome,
    /// A call that can change anything is journalled as a session of its own.
    pub session: Option<SessionId>,
}

/// Tools that are loaded, for any number of calls.
#[derive(Clone, Default)]
pub struct Toolbox {
    pub(crate) tools: Vec<Tool>,
    pub(crate) workspace: Option<Workspace>,
    /// Why plugins that it would have had are left out.
    pub warnings: Faults,
}

impl Toolbox {
    pub fn specs(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.tools.iter().map(|tool| &tool.spec)
    }
}

impl Harness {
    /// An agent's tools. One that names its tools gets all of them or an error.
    pub async fn toolbox(
        &self,
        agent: &AgentSettings,
        workspace: Option<Workspace>,
    ) -> Result<Toolbox, Error> {
        if let Some(selection) = &agent.tools {
            return Ok(Toolbox {
                tools: self.select(selection, workspace.as_ref()).await?,
                workspace,
                warnings: Faults::default(),
            });
        }
        let catalog = self.catalog(Purpose::Run, workspace.as_ref(), |_| true).await?;
        Ok(Toolbox { tools: catalog.tools().collect(), workspace, warnings: catalog.all_faults() })
    }

    /// Loads one tool's plugin, and calls it.
    pub async fn call(
        &self,
        name: &ToolName,
        arguments: &Json,
        workspace: Option<Workspace>,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let only = AgentSettings {
            tools: Some(Selection::one(name.as_str())),
            ..AgentSettings::default()
        };
        let (toolbox, store) = tokio::join!(self.toolbox(&only, workspace), self.store());
        store?;
        self.call_in(&toolbox?, name, arguments, None, watch).await
    }

    /// Asks nobody. A caller that has asked the user gives what was `approved`, for the journal.
    pub async fn call_in(
        &self,
        toolbox: &Toolbox,
        name: &ToolName,
        arguments: &Json,
        approved: Option<Execution>,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let store = Arc::clone(self.store().await?);
        let tool = match gate::admit(&toolbox.tools, name, arguments, Effect::Once) {
            Ok(tool) => tool,
            Err(refusal) => {
                return Ok(CallReport { outcome: Outcome::Error(refusal), session: None });
            }
        };
        if tool.spec.effect != Effect::Read {
            let gate =
                Gate::new(vec![tool.clone()], Vec::new(), Approval::OwnAct, store, self.rules());
            return Box::pin(self.journalled_call(
                &gate,
                name,
                arguments,
                toolbox.workspace.clone(),
                approved,
                watch,
            ))
            .await;
        }
        let terms = Terms {
            store,
            rules: self.rules(),
            recorder: None,
            observer: watch.observer,
            path: EventPath::root(),
            user: self.user.clone(),
            idempotency_key: SessionId::random().to_string(),
            deadline: Instant::now() + Span::LONGEST.0,
            cancel: watch.cancel,
            nesting: Nesting::Outermost,
        };
        Ok(CallReport { outcome: gate::audited(tool, arguments, terms).await?, session: None })
    }

    async fn journalled_call(
        &self,
        gate: &Gate,
        name: &ToolName,
        arguments: &Json,
        workspace: Option<Workspace>,
        approved: Option<Execution>,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let recorder = self.claim(SessionId::random(), &watch).await?;
        self.begin(&recorder, Subject::Call(name.clone()), workspace)?;
        let context = Context::unlimited(recorder, self.user.clone(), watch.cancel)
            .at(EventPath::root().call(0));
        if let Some(execution) = approved {
            context.record(EventKind::Asked(Question::Approval { execution })).await?;
            context
                .record(EventKind::Decided { by: self.user.clone(), decision: Decision::Approved })
                .await?;
        }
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
