//! The service over HTTP. It parses, calls the service and writes the answer, and decides nothing itself.

mod api;
mod console;
mod failure;
mod listener;
mod openapi;
mod routes;

pub use listener::Listener;
