//! A process that owns sessions holds a lock on one file, which the kernel frees when it dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use host_core::disk;

pub(crate) struct Owner {
    pub(crate) name: String,
    path: PathBuf,
    _lock: File,
}

impl Owner {
    pub(crate) fn new(folder: &Path) -> io::Result<Self> {
        disk::create_private_folder(folder)?;
        let name = uuid::Uuid::new_v4().simple().to_string();
        let path = folder.join(&name);
        let lock = File::create_new(&path)?;
        lock.lock()?;
        Ok(Self { name, path, _lock: lock })
    }

    /// Whether the process of that name still runs. Clears away the file of one that died.
    pub(crate) fn is_alive(folder: &Path, name: &str) -> io::Result<bool> {
        let path = folder.join(name);
        let probe = File::open(&path).and_then(|file| match file.try_lock_shared() {
            Ok(()) => fs::remove_file(&path).map(|()| false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        });
        match probe {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            other => other,
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A file that stays behind is unlocked, so it still reads as a dead owner's.
        drop(fs::remove_file(&self.path));
    }
}
