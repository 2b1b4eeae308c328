//! Tools and memory, outside a session.

use std::sync::Arc;

use host_core::{Digest, ErrorKind, EventKind, Json, Outcome, SessionId, ToolName};
use host_harness::{Braked, CallReport, Fact, Origin, Snapshot, Watch};

use crate::{Caller, Refusal, Service};

impl Service {
    /// The tools of an agent that the caller may use.
    pub async fn tools(&self, caller: &Caller, agent: Option<&str>) -> Result<Snapshot, Refusal> {
        let (snapshot, agent) = (self.ready().await?, agent.unwrap_or("default"));
        caller.subject(&snapshot.harness, agent)?;
        if let Some(brake) = self.brakes.on(&Braked::Agent(agent.to_owned())) {
            return Err(Refusal::Braked(brake.message));
        }
        snapshot.of_agent(agent).map_err(|fault| Refusal::NotFound(fault.message))
    }

    /// Nobody can be asked here, so a call that needs approval is denied.
    pub async fn call(
        self: &Arc<Self>,
        caller: &Caller,
        agent: Option<&str>,
        tool: ToolName,
        arguments: Json,
        key: Option<&str>,
    ) -> Result<CallReport, Refusal> {
        let snapshot = self.tools(caller, agent).await?;
        if snapshot.unapproved(&tool, &arguments).is_some() {
            let why = format!(
                "`{tool}` needs approval: call it in a session, or have the operator add it to the agent's `auto_approve`"
            );
            return Ok(CallReport {
                outcome: Outcome::error(ErrorKind::Denied, why),
                session: None,
            });
        }
        let session = key.map(|key| SessionId::of(Digest::of(format!("call {}", caller.key(key)))));
        if let Some(session) = &session {
            self.check_repeat(session, &tool, &arguments).await?;
        }
        let (origin, observer) = (
            Origin { session, ..Origin::of(caller.user.clone()) },
            Arc::new(self.watcher(caller.user.clone())),
        );
        let cancel = self.stopping.child_token();
        // A task of its own, so that a client that hangs up does not cut an effect short.
        let calling = self.tasks.spawn(async move {
            snapshot
                .harness
                .call_in(&snapshot.toolbox, &tool, &arguments, origin, Watch { observer, cancel })
                .await
        });
        Ok(calling.await.map_err(|crash| Refusal::not_ready(&crash.to_string()))??)
    }

    async fn check_repeat(
        &self,
        session: &SessionId,
        tool: &ToolName,
        arguments: &Json,
    ) -> Result<(), Refusal> {
        let first = self.store.events(session, 0).await?.into_iter().find_map(|event| {
            if let EventKind::Intent(call) = event.kind { Some(call) } else { None }
        });
        match first.is_none_or(|call| call.tool == *tool && call.arguments == *arguments) {
            true => Ok(()),
            false => Err(Refusal::Conflict(
                "this Idempotency-Key has been used for another request".to_owned(),
            )),
        }
    }

    pub async fn facts(&self, caller: &Caller) -> Result<Vec<Fact>, Refusal> {
        Ok(self.host.current().await.harness.memory().await?.list(&caller.user).await?)
    }

    pub async fn forget(&self, caller: &Caller, key: &str) -> Result<(), Refusal> {
        Ok(self
            .host
            .current()
            .await
            .harness
            .memory()
            .await?
            .set(&caller.user, key, None)
            .await
            .map(drop)?)
    }
}
