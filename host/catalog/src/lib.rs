//! The one loader: scan, parse the manifest, check the hash, check trust, self-check, link.
//!
//! Running and `host doctor` use the same [`Loader`], so what doctor passes, starts.

mod built_in;
mod loader;
mod lock;
mod manifest;
mod package;
mod plugin;
mod scan;
mod tools;

pub use loader::{Loader, Purpose};
pub use lock::{Lock, Pinned};
pub use manifest::Manifest;
pub use package::Package;
pub use plugin::{Catalog, Entry, Plugin, Standing, Tool};
pub use tools::CheckedTool;
