//! The types and traits that every layer shares. Nothing here knows of wasmtime, HTTP or SQL.

mod call;
mod cluster;
mod digest;
pub mod disk;
mod event;
mod fault;
mod guard;
mod incident;
mod index;
mod journal;
mod json;
pub mod json_text;
mod key_value;
mod lifecycle;
mod model;
mod names;
mod observer;
mod path;
mod program_name;
mod question;
mod recorder;
mod schema;
mod secret;
mod source;
mod stand_in;
mod state;
mod tape;
pub mod text;
mod tool;
mod units;
mod work;

pub use call::{Budget, Called, Context, Ledger, Reserved, Tools};
pub use cluster::{Cluster, Notice};
pub use digest::Digest;
pub use event::{
    Event, EventKind, Execution, FORMAT_VERSION, Facts, Form, Outbound, Receipt, Setup, Speech,
    Start, Subject, Workspace,
};
pub use fault::{Fault, Faults, Finding, Place};
pub use guard::{Guard, Health, Pass, Policy};
pub use incident::{Incident, IncidentKind, MODEL_LABEL};
pub use index::{Embedder, Hit, Index, Indexed, Passage};
pub use journal::{
    Act, AuditRecord, Durability, Journal, SessionFilter, SessionSummary, Store, StoreError,
};
pub use json::Json;
pub use key_value::KeyValue;
pub use lifecycle::{Ending, Status};
pub use model::{
    Draft, DraftCall, Finish, Halt, Message, Model, ModelError, Offer, OnText, Price, Reply,
    Request, Shares, Tier, ToolCall, Usage,
};
pub use names::{NameError, PluginName, ReleaseName, SessionId, SlotName, ToolName, UserName};
pub use observer::{Observer, Progress, Unobserved};
pub use path::EventPath;
pub use program_name::{HOST, ProgramName};
pub use question::{Decision, Question, Wait};
pub use recorder::Recorder;
pub use schema::{Schema, SchemaError, Unknown};
pub use secret::{REDACTED, Secret};
pub use source::{Parsed, Source};
pub use stand_in::{CannedReply, StandIn};
pub use state::{SessionState, Spent};
pub use tape::{Departure, Tape};
pub use tool::{Access, Effect, ErrorKind, Outcome, ToolError, ToolSpec};
pub use units::{Rate, Size, Span};
pub use work::{Next, Transition, Worked, Worker};
