//! Clients for model APIs. They are our own because no general one reads all that local servers send.

mod endpoint;
mod failure;
mod openai;
mod settings;
mod sse;

pub use openai::{OpenAi, ServedModel};
pub use settings::{Api, ModelSettings};
