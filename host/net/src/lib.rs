//! How the host's clients reach a server, for models and for plugins alike.

mod address;
pub mod certificates;
mod retry_after;
mod route;

pub use address::Address;
pub use retry_after::retry_after;
pub use route::{Network, Route, build, explain};
