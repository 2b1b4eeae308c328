//! What a replay must make again, and what counts as the same.

use crate::{EventKind, EventPath, Incident, MODEL_LABEL};

/// The rest says how the world behaved, or is a plugin's own doing.
pub(super) fn is_compared(path: &EventPath, kind: &EventKind) -> bool {
    match kind {
        _ if path.is_inner_call() => false,
        EventKind::Incident(Incident::Fallback { what, .. }) => !what.starts_with(MODEL_LABEL),
        EventKind::Incident(_) | EventKind::Entered { .. } => false,
        _ => true,
    }
}

pub(super) fn is_same(recorded: &EventKind, replayed: &EventKind) -> bool {
    use EventKind::{Configured, Incident as Met, Intent};
    match (recorded, replayed) {
        (Configured(then), Configured(now)) => {
            (&then.model, then.extra_body) == (&now.model, now.extra_body)
        }
        (Intent(then), Intent(now)) => {
            (&then.tool, &then.arguments, then.effect) == (&now.tool, &now.arguments, now.effect)
        }
        (Met(Incident::Fallback { to: then, .. }), Met(Incident::Fallback { to: now, .. })) => {
            then == now
        }
        _ => recorded == replayed,
    }
}
