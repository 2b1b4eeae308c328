//! What an operator does to a set-up: writing one, checking it, and deciding what it trusts.

pub mod doctor;
pub mod init;
mod plugin_report;
pub mod trust;

pub use plugin_report::{PluginReport, ToolReport};
