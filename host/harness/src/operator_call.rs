//! One call with no model, made by the operator: one attempt, and no question.

use host_core::{
    Called, Context, Effect, Ending, ErrorKind, EventKind, EventPath, Json, Outcome, SessionId,
    Span, Status, Subject, ToolName, Tools, Workspace,
};
use host_sandbox::Nesting;
use std::sync::Arc;
use tokio::time::Instant;

use crate::gate::{self, Approval, Gate, Terms};
use crate::{AgentSettings, Error, Harness, Selection, Toolbox, Watch};
use host_catalog::Purpose;
use host_core::{Decision, Execution, Faults, Question};

/// What came of a call outside a session.
#[derive(Debug)]
pub struct CallReport {
    pub outcome: Outcome,
    /// A call that can change anything is journalled as a session of its own.
    pub session: Option<SessionId>,
}

impl serde::Serialize for CallReport {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let mut map = serializer.serialize_map(None)?;
        match &self.outcome {
            Outcome::Value(value) => map
                .serialize_entry("status", "ok")
                .and_then(|()| map.serialize_entry("value", value)),
            Outcome::NoMatch(what) => map
                .serialize_entry("status", "no_match")
                .and_then(|()| map.serialize_entry("message", what)),
            Outcome::Error(error) => map
                .serialize_entry("status", "error")
                .and_then(|()| map.serialize_entry("error", error)),
        }?;
        self.session.iter().try_for_each(|session| map.serialize_entry("session", session))?;
        map.end()
    }
}

/// Where a call outside a session comes from.
pub struct Origin {
    pub user: host_core::UserName,
    /// What the user has been asked, and has agreed to.
    pub approved: Option<Execution>,
    /// Under one name, a call that can change anything is made only once.
    pub session: Option<SessionId>,
}

impl Origin {
    /// With nothing approved.
    pub fn of(user: host_core::UserName) -> Self {
        Self { user, approved: None, session: None }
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

    /// Calls one tool as the operator's own act: with one attempt, and with no approval, whatever its effect.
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
        self.call_in(&toolbox?, name, arguments, Origin::of(self.user.clone()), watch).await
    }

    /// Asks nobody, and makes one attempt.
    pub async fn call_in(
        &self,
        toolbox: &Toolbox,
        name: &ToolName,
        arguments: &Json,
        origin: Origin,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let (store, rules) = (Arc::clone(self.store().await?), self.rules().await?);
        let tool = match gate::admit(&toolbox.tools, name, arguments, Effect::Once) {
            Ok(tool) => tool,
            Err(refusal) => {
                return Ok(CallReport { outcome: Outcome::Error(refusal), session: None });
            }
        };
        if tool.spec.effect != Effect::Read {
            let gate = Gate::new(vec![tool.clone()], Vec::new(), Approval::OwnAct, store, rules);
            return Box::pin(self.journalled_call(
                &gate,
                name,
                arguments,
                toolbox.workspace.clone(),
                origin,
                watch,
            ))
            .await;
        }
        let terms = Terms {
            store,
            rules,
            recorder: None,
            observer: watch.observer,
            path: EventPath::root(),
            user: origin.user,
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
        origin: Origin,
        watch: Watch,
    ) -> Result<CallReport, Error> {
        let Origin { user, approved, session } = origin;
        let recorder = self.claim(session.unwrap_or_else(SessionId::random), &watch).await?;
        if recorder.state().start.is_none() {
            self.begin(&recorder, &user, Subject::Call(name.clone()), workspace, None)?;
        } else {
            recorder.stage(&EventPath::root(), EventKind::Resumed)?;
        }
        let context =
            Context::unlimited(recorder, user.clone(), watch.cancel).at(EventPath::root().call(0));
        if let Some(execution) = approved {
            context.stage(EventKind::Asked(Question::Approval { execution }))?;
            context.stage(EventKind::Decided { by: user, decision: Decision::Approved })?;
        }
        let outcome = match gate.call(name, arguments, &context).await? {
            Called::Finished(outcome) => outcome,
            Called::Waiting | Called::Cancelled | Called::Blocked(_) => {
                Outcome::error(ErrorKind::Failed, "it was cancelled, or a brake is on")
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
