//! Lists, reads, searches and changes the files in one granted folder.
//!
//! Files stream, so their size costs time and no memory. Each answer is bounded, and says in `more`
//! how to get what it left out.

mod change;
mod list;
mod passage;
mod pattern;
mod read;
mod search;
mod text;
mod tree;

use std::path::{Path, PathBuf};

use host_sdk::Result;

const WORKSPACE: &str = "/workspace";

/// The most text in one answer, in bytes.
const ANSWER_BYTES: usize = 32 << 10;

host_sdk::plugin!(list::list, read::read, search::search, change::write, change::edit);

fn locate(path: &str) -> Result<PathBuf> {
    host_sdk::fs::inside(WORKSPACE, path)
}

/// A path as answers show it, which is also how arguments may give it.
fn shown(path: &Path) -> String {
    path.strip_prefix(WORKSPACE).unwrap_or(path).display().to_string()
}
