use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Called, Context, Digest, Effect, EventKind, Outcome, StoreError, ToolSpec, Tools, Worked,
    Worker,
};
use serde_json::{Value, json};

use crate::Braked;
use crate::gate::Gate;
use crate::nested::{Nested, Toolset};
use crate::rules::Rules;

/// A node's call to one tool.
pub(super) struct ToolWorker {
    spec: Arc<ToolSpec>,
    tools: Arc<dyn Tools>,
    rules: Rules,
    fingerprint: Digest,
}

impl ToolWorker {
    pub(super) fn new(tool: &Tool, gate: Arc<Gate>) -> Self {
        let fingerprint =
            Digest::of_json(json!([tool.spec.name, tool.plugin.pin, tool.plugin.reach]));
        Self { spec: Arc::clone(&tool.spec), rules: gate.rules.clone(), tools: gate, fingerprint }
    }

    pub(super) fn searching(search: Nested, gate: Gate) -> Self {
        Self {
            spec: Arc::clone(&search.spec),
            fingerprint: search.worker.fingerprint(),
            rules: gate.rules.clone(),
            tools: Arc::new(Toolset::new(gate, vec![search])),
        }
    }
}

#[async_trait]
impl Worker for ToolWorker {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        // A graph that failed because a `read` tool was away makes a new call when it is resumed.
        let was_away = |event: &EventKind| {
            matches!(event, EventKind::Finished { outcome: Outcome::Error(error), .. }
                if self.spec.effect == Effect::Read && error.kind.may_pass())
        };
        let earlier = (0..)
            .take_while(|&index| {
                context.recorder.state().at(&context.path.call(index)).any(was_away)
            })
            .count();
        Ok(
            match self
                .tools
                .call(&self.spec.name, &input.into(), &context.at(context.path.call(earlier)))
                .await?
            {
                Called::Finished(outcome) => Worked::Finished(outcome),
                Called::Waiting => Worked::Waiting,
                Called::Blocked(why) => Worked::Blocked(why),
                Called::Cancelled => Worked::Cancelled,
            },
        )
    }

    fn is_held_back(&self) -> bool {
        let (Rules { brakes, second_person, .. }, name) = (&self.rules, &self.spec.name);
        second_person.contains(name) || brakes.on(&Braked::Tool(name.clone())).is_some()
    }

    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }
}
