//! A question to a person, as a node's job.

use async_trait::async_trait;
use host_core::{
    Context, Decision, Digest, ErrorKind, EventKind, Question, Schema, StoreError, Worked, Worker,
    text,
};
use serde_json::Value;

pub(crate) struct Asker(pub(crate) Option<Schema>);

#[async_trait]
impl Worker for Asker {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        let decided = context.recorder.state().at(&context.path).find_map(|event| match event {
            EventKind::Decided { decision, .. } => Some(decision.clone()),
            _ => None,
        });
        match decided {
            Some(Decision::Answered(answer)) => Ok(Worked::value(answer)),
            Some(Decision::Denied { reason }) => Ok(Worked::error(
                ErrorKind::Denied,
                reason.unwrap_or_else(|| "a person refused to answer".to_owned()),
            )),
            Some(_) | None => context
                .ask(Question::Value { text: text::plain(input), schema: self.0.clone() })
                .await
                .map(|()| Worked::Waiting),
        }
    }

    fn fingerprint(&self) -> Digest {
        Digest::of("")
    }
}
