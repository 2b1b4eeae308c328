use std::ops::ControlFlow;

use host_sdk::{Error, Found, Result, tool};
use schemars::JsonSchema;
use serde::Serialize;

use crate::tree::{self, Entry};
use crate::{ANSWER_BYTES, WORKSPACE, locate, shown};

const MOST_ENTRIES: usize = 200;

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Listing {
    entries: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    /// A folder's ends in a slash.
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

/// Lists a folder of the workspace.
#[tool(read)]
pub(crate) fn list(
    /// Default: the whole workspace.
    path: Option<String>,
    /// Levels of subfolders. Default: 1.
    depth: Option<u32>,
    offset: Option<usize>,
) -> Result<Found<Listing>> {
    let path = path.as_deref().unwrap_or(WORKSPACE);
    let root = locate(path)?;
    if !root.metadata().map_err(|error| Error::from(error).about(path))?.is_dir() {
        return Ok(Found::Match(Listing {
            entries: vec![describe(Entry::File(&root))],
            more: None,
        }));
    }
    let offset = offset.unwrap_or(0);
    let (mut listing, mut seen, mut bytes) = (Listing::default(), 0, 0);
    tree::walk(&root, depth.unwrap_or(1).max(1), &mut |entry| {
        if listing.entries.len() == MOST_ENTRIES || bytes > ANSWER_BYTES {
            listing.more = Some(format!("more entries follow: repeat with offset={seen}"));
            return ControlFlow::Break(());
        }
        if seen >= offset {
            let listed = describe(entry);
            bytes += listed.path.len();
            listing.entries.push(listed);
        }
        seen += 1;
        ControlFlow::Continue(())
    })?;
    Ok(match (listing.entries.is_empty(), seen) {
        (false, _) => Found::Match(listing),
        (true, 0) => Found::Nothing(format!("{path} is empty")),
        (true, _) => Found::Nothing(format!("{path} has only {seen} entries")),
    })
}

fn describe(entry: Entry<'_>) -> Listed {
    match entry {
        Entry::File(path) => Listed {
            path: shown(path),
            bytes: path.metadata().ok().map(|file| file.len()),
            note: None,
        },
        Entry::Folder(path) => {
            Listed { path: format!("{}/", shown(path)), bytes: None, note: None }
        }
        Entry::Skipped(path, why) => {
            Listed { path: shown(path), bytes: None, note: Some(why.to_owned()) }
        }
    }
}
