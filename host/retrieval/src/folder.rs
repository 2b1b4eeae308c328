//! The files of a folder, as they are now.

use std::collections::BTreeMap;
use std::path::Path;

use walkdir::WalkDir;

use crate::{Skipped, Stamps};

/// Each file's stamp by its path from `folder`, and what was passed over. No link is followed.
pub(crate) fn scan(folder: &Path, stamps: &Stamps) -> (BTreeMap<String, String>, Vec<Skipped>) {
    let (mut files, mut skipped) = (BTreeMap::new(), Vec::new());
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
    let name =
        |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                skipped.push(Skipped {
                    path: error.path().map(name).unwrap_or_default(),
                    why: error.to_string(),
                });
                continue;
            }
        };
        let kind = entry.file_type();
        let why = match entry.file_name().to_str() {
            None => "its name is not UTF-8",
            Some(name) if name.starts_with('.') => "it is hidden",
            Some(_) if kind.is_dir() => continue,
            Some(_) if !kind.is_file() => "it is a link, or not a regular file",
            Some(_) => {
                files.insert(name(entry.path()), stamps.of(entry.path()));
                continue;
            }
        };
        skipped.push(Skipped { path: name(entry.path()), why: why.to_owned() });
        if kind.is_dir() {
            entries.skip_current_dir();
        }
    }
    (files, skipped)
}
