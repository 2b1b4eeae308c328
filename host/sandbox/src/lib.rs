//! Runs tools as WASI components: a fresh instance for each call, which reaches only its grants.
//!
//! [`Sandbox::load`] turns verified bytes into a [`Program`]. [`Capabilities::configure`] turns a
//! plugin's needs and the operator's grants into what a call may reach. [`Program::call`] joins them.

mod binary;
mod bindings;
pub mod capability;
mod code_cache;
mod engine;
mod exports;
mod instance;
mod limits;
mod printed;
mod program;
mod scheduling;

pub use binary::{CONTRACT_VERSION, LoadError, inspect};
pub use capability::{
    Capabilities, Configured, Contact, Grants, Needs, Protected, Services, Site, Slot,
};
pub use engine::{DEEPEST_NESTING, Sandbox};
pub use exports::{Description, ExportedTool, LeftOut};
pub use instance::{Completion, Invocation, Nesting, Verdict};
pub use limits::{LimitSettings, Limits};
pub use program::Program;
