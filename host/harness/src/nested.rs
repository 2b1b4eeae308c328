//! Agents and graphs as tools. Each is a scope of its caller's session, so approval, retries and
//! recovery apply to each call inside it, and never to the whole.

use std::sync::Arc;

use async_trait::async_trait;
use host_core::{
    Called, Context, ErrorKind, EventKind, Execution, Json, Outcome, StandIn, StoreError, ToolName,
    ToolSpec, Tools, Worked, Worker,
};
use serde_json::Value;

use crate::gate::Gate;

/// The parameter of a tool whose input is not itself an object.
pub(crate) const INPUT: &str = "input";

pub(crate) struct Nested {
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) worker: Arc<dyn Worker>,
    /// The argument that is its input. With none, all of them are.
    pub(crate) argument: Option<&'static str>,
    /// Its worker reads the world and records nothing, so a replay has only its outcome to go by.
    pub(crate) reads_outside: bool,
}

/// All that an agent can call.
pub(crate) struct Toolset {
    gate: Gate,
    nested: Vec<Nested>,
    specs: Vec<Arc<ToolSpec>>,
}

impl Toolset {
    pub(crate) fn new(gate: Gate, nested: Vec<Nested>) -> Self {
        let specs =
            gate.specs().iter().chain(nested.iter().map(|nested| &nested.spec)).cloned().collect();
        Self { gate, nested, specs }
    }
}

#[async_trait]
impl Tools for Toolset {
    fn specs(&self) -> &[Arc<ToolSpec>] {
        &self.specs
    }

    async fn call(
        &self,
        name: &ToolName,
        arguments: &Json,
        context: &Context,
    ) -> Result<Called, StoreError> {
        match self.nested.iter().find(|nested| nested.spec.name == *name) {
            Some(nested) => {
                nested.call(arguments, self.gate.rules.stand_in.as_deref(), context).await
            }
            None => self.gate.call(name, arguments, context).await,
        }
    }
}

impl Nested {
    async fn call(
        &self,
        arguments: &Json,
        stand_in: Option<&dyn StandIn>,
        context: &Context,
    ) -> Result<Called, StoreError> {
        let ToolSpec { name, effect, .. } = &*self.spec;
        let latest = context.recorder.state().at(&context.path).next_back().cloned();
        match latest {
            Some(EventKind::Finished { outcome, .. }) => return Ok(Called::Finished(outcome)),
            Some(_) => {}
            None => context.stage(EventKind::Intent(Execution {
                tool: name.clone(),
                arguments: arguments.clone(),
                effect: *effect,
                pin: self.worker.fingerprint(),
                grants: Vec::new(),
            }))?,
        }
        let worked = match context.recorder.tape().filter(|_| self.reads_outside) {
            Some(tape) => match tape.answer(&context.path).await {
                Some(EventKind::Finished { outcome, .. }) => Worked::Finished(outcome),
                _ => Worked::Cancelled,
            },
            None if let Some(canned) =
                stand_in.and_then(|stand_in| stand_in.tool(name, arguments)) =>
            {
                Worked::Finished(canned)
            }
            None => {
                let mut arguments: Value = arguments.parse().unwrap_or_default();
                let input = self
                    .argument
                    .and_then(|name| arguments.get_mut(name).map(Value::take))
                    .unwrap_or(arguments);
                self.worker.work(input, &context.at(context.path.scope(name.as_str()))).await?
            }
        };
        let outcome = match worked {
            Worked::Finished(outcome) => outcome,
            Worked::Partial { answer, reason } => Outcome::error(
                ErrorKind::Failed,
                format!("it stopped early, as {reason}. So far:\n{answer}"),
            ),
            Worked::Blocked(why) => return Ok(Called::Blocked(why)),
            Worked::Waiting => return Ok(Called::Waiting),
            Worked::Cancelled => return Ok(Called::Cancelled),
        };
        context
            .record(EventKind::Finished { outcome: outcome.clone(), requests: Vec::new() })
            .await?;
        context.recorder.forget(&context.path);
        Ok(Called::Finished(outcome))
    }
}
