//! Search over a folder of documents: full text, joined with vectors where there is a model for them.

mod extract;
mod folder;
mod library;
mod passages;
mod search;
mod stamps;

pub use library::{Library, Refreshed, Skipped};
pub use search::{Cited, Found};
pub use stamps::Stamps;
