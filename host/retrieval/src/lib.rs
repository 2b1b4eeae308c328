//! Search over a folder of documents: full text, joined with vectors where there is a model for them.

mod extract;
mod folder;
mod library;
mod passages;
mod search;

pub use library::{Library, Refreshed, Skipped};
pub use search::{Cited, Found};
