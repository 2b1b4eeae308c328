//! A plugin's own data files.

use std::fs;
use std::path::{Path, PathBuf};

use host_core::{Digest, Fault, Size, disk};

use crate::archive::{Archive, Files, inner_name};

const LARGEST_TOTAL: Size = Size::mebibytes(256);
const MOST_FILES: usize = 10_000;

/// Reads the files and folders that a manifest in `folder` lists.
pub(crate) fn read(folder: &Path, listed: &[PathBuf]) -> Result<Files, Fault> {
    let (mut files, mut pending, mut total) = (Files::new(), listed.to_vec(), 0);
    while let Some(relative) = pending.pop() {
        let path = folder.join(&relative);
        // A link would carry a file of the machine that packs or loads it into the plugin's reach.
        let is_linked = relative
            .ancestors()
            .any(|part| part != Path::new("") && folder.join(part).is_symlink());
        let name = inner_name(&relative).filter(|_| !is_linked).ok_or_else(|| {
            Fault::new(
                format!(
                    "the resource {} is a link, or is not inside the plugin's folder",
                    relative.display()
                ),
                "copy it into that folder",
            )
        })?;
        if path.is_dir() {
            let unreadable = |error| disk::unreachable_path("the resource", &path, &error);
            for entry in fs::read_dir(&path).map_err(unreadable)? {
                pending.push(relative.join(entry.map_err(unreadable)?.file_name()));
            }
            continue;
        }
        let bytes = disk::read("the resource", &path, LARGEST_TOTAL)?;
        total += bytes.len();
        files.insert(name, bytes);
        if total > LARGEST_TOTAL.0 || files.len() > MOST_FILES {
            let message = format!(
                "the resources are over the limit of {LARGEST_TOTAL} or {MOST_FILES} files"
            );
            return Err(Fault::new(message, "have the operator grant such data as a folder"));
        }
    }
    Ok(files)
}

/// A folder in the user's cache whose files hold the bytes that were hashed.
pub(crate) fn materialise(files: &Files, pin: Digest, cache_dir: &Path) -> Result<PathBuf, Fault> {
    let parent = cache_dir.join("resources");
    let unwritable = |error| disk::unwritable(&parent, &error);
    let folder = parent.join(pin.to_string());
    let is_whole = || {
        files
            .iter()
            .all(|(name, bytes)| fs::read(folder.join(name)).is_ok_and(|found| found == *bytes))
    };
    if !is_whole() {
        disk::create_private_folder(&folder).map_err(unwritable)?;
        Archive { files: files.clone(), signature: None }.unpack(&folder)?;
    }
    fs::canonicalize(&folder).map_err(unwritable)
}
