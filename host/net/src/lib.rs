//! How the host's clients reach a server, for models and for plugins alike.

mod address;
pub mod certificates;
mod route;

pub use address::Address;
pub use route::{Network, Route, build, explain};
