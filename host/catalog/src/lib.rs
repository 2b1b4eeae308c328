//! The one loader: scan, parse the manifest, check the hash, check trust, self-check, link.
//!
//! Running and `host doctor` use the same [`Loader`], so what doctor passes, starts.

pub mod archive;
mod built_in;
mod dependencies;
mod loader;
mod lock;
mod manifest;
mod native;
mod package;
mod plugin;
mod resources;
mod scan;
pub mod signature;
mod signers;
mod tools;

pub use loader::{Loader, Pins, Purpose, Staged};
pub use lock::{Lock, Pinned};
pub use manifest::Manifest;
pub use native::{Caller, NativeTool};
pub use package::{MANIFEST_FILE, Package, read_component};
pub use plugin::{Catalog, Code, Entry, Plugin, Standing, Tool};
pub use scan::{is_built_in, locate};
pub use signers::{Signer, SigningPolicy};
pub use tools::CheckedTool;
