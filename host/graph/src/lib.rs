//! Workflows as data. A graph decides which node comes next, and knows of a node's work only that a
//! [`host_core::Worker`] does it.

mod cache;
mod cases;
mod chart;
mod check;
mod definition;
mod expression;
mod file;
mod mermaid;
mod question;
mod reader;
mod run;
mod state;
mod template;

pub use cases::{CaseReport, run_cases};
pub use chart::Chart;
pub use definition::{Definition, Job, Node};
pub use file::{Prompt, file_schema};
pub use run::Graph;
