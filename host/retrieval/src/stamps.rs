//! Tells whether a file is still as it was indexed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use host_core::Digest;
use host_core::disk::{self, Stamp};

use crate::extract::LARGEST_FILE;

pub enum Stamps {
    /// By what this machine's file system says of it.
    Local,
    /// By its content, which is the same on every machine. It is read again only when the file system says that it has changed.
    Shared(Mutex<HashMap<PathBuf, (Stamp, String)>>),
}

impl Stamps {
    pub(crate) fn of(&self, path: &Path) -> String {
        let (stamp, Self::Shared(known)) = (Stamp::of(path), self) else {
            return Stamp::of(path).to_string();
        };
        let known = || known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, digest)) = known().get(path).filter(|(then, _)| *then == stamp) {
            return digest.clone();
        }
        let Ok(bytes) = disk::read("the document", path, LARGEST_FILE) else {
            return String::new();
        };
        let digest = Digest::of(bytes).key();
        known().insert(path.to_owned(), (stamp, digest.clone()));
        digest
    }
}
