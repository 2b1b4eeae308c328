use crate::{Event, EventPath};

/// Watches a session while it runs.
pub trait Observer: Send + Sync {
    /// An event has been stored.
    fn event(&self, _event: &Event) {}

    /// A piece of the reply that a model is writing at `path`. What could be the start of a call, as JSON
    /// could, is held back, and comes only with the whole reply's event.
    fn text(&self, _path: &EventPath, _piece: &str) {}

    /// What the call at `path` wrote to its standard output and error. It is not journalled.
    fn printed(&self, _path: &EventPath, _text: &str) {}

    fn progress(&self, _path: &EventPath, _progress: &Progress) {}

    /// The `read` call at `path` tried to change something, and was refused in these words.
    fn overreached(&self, _path: &EventPath, _refusal: &str) {}
}

/// How far a call says that it has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

pub struct Unobserved;

impl Observer for Unobserved {}
