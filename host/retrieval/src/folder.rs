//! The files of a folder, as they are now.

use std::collections::BTreeMap;
use std::path::Path;

use walkdir::WalkDir;

use crate::{Skipped, Stamps};

#[derive(Default)]
pub(crate) struct Listing {
    /// Each one's stamp, by its path from the folder.
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) skipped: Vec<Skipped>,
    /// Folders that could not be listed. What they held may still be there.
    unlisted: Vec<String>,
}

impl Listing {
    pub(crate) fn is_gone(&self, path: &str) -> bool {
        !self.files.contains_key(path)
            && !self.unlisted.iter().any(|folder| Path::new(path).starts_with(folder))
    }
}

/// No link is followed.
pub(crate) fn scan(folder: &Path, stamps: &Stamps) -> Listing {
    let Listing { mut files, mut skipped, mut unlisted } = Listing::default();
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
    let name =
        |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().map(name).unwrap_or_default();
                unlisted.push(path.clone());
                skipped.push(Skipped { path, why: error.to_string() });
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
    Listing { files, skipped, unlisted }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_gone_only_where_its_folder_could_be_listed() {
        let root = tempfile::tempdir().unwrap();
        let is_gone = |folder: &Path| scan(folder, &Stamps::Local).is_gone("a/b.md");

        assert_eq!([is_gone(root.path()), is_gone(&root.path().join("away"))], [true, false]);
    }
}
