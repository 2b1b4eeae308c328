//! The types and traits that every layer shares. Nothing here knows of wasmtime, HTTP or SQL.

mod call;
mod digest;
pub mod disk;
mod event;
mod fault;
mod journal;
mod json;
mod key_value;
mod model;
mod names;
mod path;
mod recorder;
mod schema;
mod secret;
mod source;
pub mod text;
mod tool;
mod units;

pub use call::{Budget, Called, Context, Tools};
pub use digest::Digest;
pub use event::{
    Decision, Ending, Event, EventKind, Execution, FORMAT_VERSION, Outbound, Question, Setup,
    Start, Status, Subject, Wait, Workspace,
};
pub use fault::{Fault, Faults, Finding, Place};
pub use journal::{Act, AuditRecord, Durability, Journal, SessionSummary, Store, StoreError};
pub use json::Json;
pub use key_value::KeyValue;
pub use model::{
    Draft, DraftCall, Finish, Message, Model, ModelError, Reply, Request, ToolCall, Usage,
};
pub use names::{NameError, PluginName, SessionId, SlotName, ToolName, UserName};
pub use path::EventPath;
pub use recorder::{Observer, Progress, Recorder, SessionState, Unobserved};
pub use schema::{Schema, SchemaError};
pub use secret::{REDACTED, Secret};
pub use source::{Parsed, Source};
pub use tool::{Access, Effect, ErrorKind, Outcome, ToolError, ToolSpec};
pub use units::{Size, Span};
