//! What an operator does to a set-up: writing one, checking it, deciding what it trusts, and
//! carrying it across an air gap.

pub mod audit;
pub mod bundle;
pub mod doctor;
pub mod drafting;
pub mod init;
pub mod install;
pub mod packing;
mod plugin_report;
pub mod release;
pub mod stats;
pub mod trust;
mod upgrade;

pub use plugin_report::{PluginReport, ToolReport};
