//! What a model was sent, from the journal alone.

use host_context::History;
use host_core::{Event, EventKind, EventPath, Json, Message};
use serde::Serialize;

use crate::conversation::Conversation;

#[derive(Serialize)]
pub struct Sent {
    pub instructions: Json,
    pub tools: Json,
    pub messages: Vec<Message>,
}

/// The request that the reply at `step` answered.
pub fn sent(events: &[Event], step: &EventPath) -> Option<Sent> {
    let is_reply = |event: &Event| {
        event.path == *step
            && matches!(event.kind, EventKind::Replied { .. } | EventKind::Rejected { .. })
    };
    let before = events[..events.iter().position(is_reply)?]
        .iter()
        .filter(|event| event.path.enclosing_scope() == step.enclosing_scope());
    let largest_result = before.clone().rev().find_map(|event| match &event.kind {
        EventKind::Configured(setup) => Some(setup.largest_result),
        _ => None,
    });
    let mut conversation = Conversation::new(
        step.enclosing_scope().into(),
        History::new(largest_result.filter(|bytes| *bytes > 0)),
    );
    before.for_each(|event| conversation.apply(event));
    conversation.history.render();
    let (instructions, tools) = conversation.framed?;
    Some(Sent { instructions, tools, messages: conversation.history.messages().to_vec() })
}
