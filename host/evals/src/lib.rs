//! Changing an agent on figures: cases and their scores, and replays of recorded sessions.

mod bench;
mod compare;
mod draw;
mod likeness;
pub mod replay;
pub mod report;
mod results;
mod run;
mod score;
mod suite;

pub use compare::{Change, Comparison, compare};
pub use draw::draw;
pub use likeness::{diff, is_same};
pub use results::{CaseResult, Estimate, Problem, Results, RunResult, Score};
pub use run::{Options, run};
pub use suite::Suite;
