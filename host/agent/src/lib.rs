//! The loop: model, tools, model again, until there is an answer or a limit.
//!
//! It keeps no state of its own. What comes next follows from the session's events, so going on
//! after a wait or a crash is the same as running.

mod agent_loop;
mod conversation;
mod feedback;
mod translate;

pub use agent_loop::{Loop, LoopLimits};
pub use translate::{Rejection, translate};
