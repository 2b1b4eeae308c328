//! One harness for many users: who may do what, a durable and fair queue, and what an operator watches.
//! It knows nothing of HTTP.

mod access;
mod calls;
mod follow;
mod janitor;
mod queue;
mod refusal;
mod service;
mod sessions;
mod telemetry;
mod tokens;
mod trip;

pub use access::{Caller, Offered, Role};
pub use follow::{Follower, Update};
pub use refusal::Refusal;
pub use service::Service;
pub use sessions::{Answer, Pending, Submission};
pub use telemetry::log;
pub use tokens::{Token, Tokens};
