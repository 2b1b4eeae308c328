//! The loop: model, tools, model again, until there is an answer or a limit.
//!
//! It keeps no state of its own. What comes next follows from the session's events, so going on
//! after a wait or a crash is the same as running.

mod agent_loop;
mod ask;
mod built_in;
mod conversation;
mod economy;
mod feedback;
mod route;
mod run;
mod sent;
mod translate;
mod window;

pub use agent_loop::{Blueprint, Loop, LoopLimits};
pub use built_in::{Aids, BUILT_IN_TOOLS};
pub use route::{Candidate, Route};
pub use sent::{Sent, sent};
pub use window::ServedWindow;
