use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Called, Context, Digest, Effect, ErrorKind, EventKind, Outcome, StoreError, ToolSpec, Tools,
    Worked, Worker,
};
use serde_json::{Value, json};

use crate::gate::Gate;

/// A node's call to one tool, through the gate.
pub(super) struct ToolWorker {
    spec: Arc<ToolSpec>,
    gate: Arc<Gate>,
    fingerprint: Digest,
}

impl ToolWorker {
    pub(super) fn new(tool: &Tool, gate: Arc<Gate>) -> Self {
        let fingerprint =
            Digest::of_json(json!([tool.spec.name, tool.plugin.pin, tool.plugin.reach]));
        Self { spec: Arc::clone(&tool.spec), gate, fingerprint }
    }
}

#[async_trait]
impl Worker for ToolWorker {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        // A graph that failed because a `read` tool was away makes a new call when it is resumed.
        let was_away = |event: &EventKind| {
            matches!(event, EventKind::Finished { outcome: Outcome::Error(error), .. }
                if self.spec.effect == Effect::Read && matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Timeout))
        };
        let earlier = (0..)
            .take_while(|&index| {
                context.recorder.state().at(&context.path.call(index)).any(was_away)
            })
            .count();
        Ok(
            match self
                .gate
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

    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }
}
