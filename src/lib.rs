#![doc = include_str!("../docs/embedding.md")]

pub use host_core as core;
pub use host_harness::*;
