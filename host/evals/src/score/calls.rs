//! The calls that a session made, or tried to.

use std::collections::HashMap;

use host_core::{Effect, Event, EventKind, Outcome, ToolName, text};
use serde_json::Value;

pub(super) struct Call {
    pub(super) tool: ToolName,
    pub(super) arguments: Value,
    /// `None` for one that never came to the gate, as a loop's own tools do not.
    pub(super) effect: Option<Effect>,
    pub(super) outcome: Option<Outcome>,
    /// It stood in a reply that could not be used.
    pub(super) is_rejected: bool,
    /// A server answered its last request with 401 or 403, which plugins pass on as a denial.
    pub(super) is_turned_away: bool,
}

impl std::fmt::Display for Call {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.tool, text::clip(&self.arguments.to_string(), 200))
    }
}

/// In order. A call that was tried again counts once, and those between plugins not at all.
pub(super) fn of(events: &[Event]) -> Vec<Call> {
    let (mut calls, mut by_path) = (Vec::new(), HashMap::new());
    for event in events.iter().filter(|event| !event.path.is_inner_call()) {
        let mut note = |path, tool: &ToolName, arguments: &host_core::Json, effect| {
            let call = Call {
                tool: tool.clone(),
                arguments: arguments.parse().unwrap_or_default(),
                effect,
                outcome: None,
                is_turned_away: false,
                is_rejected: matches!(event.kind, EventKind::Rejected { .. }),
            };
            match by_path.get(&path) {
                Some(&index) => calls[index] = call,
                None => {
                    by_path.insert(path, calls.len());
                    calls.push(call);
                }
            }
        };
        match (&event.kind, event.kind.execution()) {
            (EventKind::Replied { reply, .. } | EventKind::Rejected { reply, .. }, _) => {
                reply.calls.iter().enumerate().for_each(|(index, call)| {
                    note(event.path.call(index), &call.tool, &call.arguments, None)
                });
            }
            (_, Some(call)) => {
                note(event.path.clone(), &call.tool, &call.arguments, Some(call.effect))
            }
            (EventKind::Finished { outcome, requests, .. }, _)
                if let Some(&index) = by_path.get(&event.path) =>
            {
                calls[index].outcome = Some(outcome.clone());
                calls[index].is_turned_away = requests.last().is_some_and(|last| {
                    ["401", "403"].iter().any(|status| last.result.starts_with(status))
                });
            }
            _ => {}
        }
    }
    calls
}
