//! How the host's clients reach a server, for models and for plugins alike.

mod address;
pub mod certificates;
pub mod postgres;
mod retry_after;
mod route;

pub use address::Address;
pub use retry_after::retry_after;
pub use route::{Network, Route, build, explain};
