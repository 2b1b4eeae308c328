//! Serves the host's tools over the Model Context Protocol, through the same gate as every other call.

mod approval;
mod http;
mod literal;
mod server;
mod stdio;
mod transport;
mod wire;

pub use self::http::Http;
pub use stdio::serve_stdio;
