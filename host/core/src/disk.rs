//! Reading and writing the host's own files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use crate::{Fault, Size};

/// Reads a regular file of at most `limit` bytes. `what` says what the file is for.
pub fn read(what: &str, path: &Path, limit: Size) -> Result<Vec<u8>, Fault> {
    let unreadable = |error| unreachable_path(what, path, &error);
    // Checked before opening, because opening a FIFO would block.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        let message = format!("{what} {} is not a regular file", path.display());
        return Err(Fault::new(message, "name a file"));
    }
    if metadata.len() > limit.0 as u64 {
        let message = format!("{what} {} is over the limit of {limit}", path.display());
        return Err(Fault::new(message, "check that this is the right file"));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let file = File::open(path).map_err(unreadable)?;
    file.take(limit.0 as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// A path given on the command line, from the root.
pub fn absolute(path: &Path) -> Result<PathBuf, Fault> {
    std::path::absolute(path).map_err(|error| unreachable_path("the path", path, &error))
}

/// The real path of a folder that must exist.
pub fn folder(what: &str, path: &Path) -> Result<PathBuf, Fault> {
    let real = fs::canonicalize(path).map_err(|error| unreachable_path(what, path, &error))?;
    if !real.is_dir() {
        let message = format!("{what} {} is not a folder", path.display());
        return Err(Fault::new(message, "name a folder"));
    }
    Ok(real)
}

/// Explains why `path` could not be used, and spots a name in the wrong letter case.
pub fn unreachable_path(what: &str, path: &Path, error: &io::Error) -> Fault {
    let shown = path.display();
    if error.kind() != io::ErrorKind::NotFound {
        let message = format!("cannot open {what} {shown}: {error}");
        return Fault::new(message, "check the path, and that this user has access to it");
    }
    match other_case(path) {
        Some(twin) => Fault::new(
            format!("{what} {shown} does not exist, but {} does", twin.display()),
            "the names differ only in letter case: make them the same",
        ),
        None => {
            Fault::new(format!("{what} {shown} does not exist"), "correct the path, or create it")
        }
    }
}

/// An existing path that differs from `path` in letter case at most.
pub fn other_case(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return Some(path.to_owned());
    }
    let wanted = path.file_name()?.to_string_lossy().to_lowercase();
    let entries = fs::read_dir(other_case(path.parent()?)?).ok()?;
    let mut entries = entries.flatten();
    let twin =
        entries.find(|entry| entry.file_name().to_string_lossy().to_lowercase() == wanted)?;
    Some(twin.path()).filter(|twin| twin.exists())
}

/// Where `path` leads, or would lead once it exists, with every link resolved.
pub fn resolve(path: &Path) -> PathBuf {
    /// As many as Linux follows.
    const MOST_LINKS: u32 = 40;

    fn follow(path: &Path, links_left: &mut u32) -> PathBuf {
        let mut real = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            let next = real.join(component);
            real = match fs::read_link(&next) {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    follow(&real.join(target), links_left)
                }
                Ok(_) | Err(_) => next,
            };
        }
        real
    }
    fs::canonicalize(path).unwrap_or_else(|_| follow(path, &mut { MOST_LINKS }))
}

/// Creates a folder, and any above it, that only this user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Creates the folders that `path` lies in.
pub fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

#[cfg(unix)]
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

#[cfg(not(unix))]
pub fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Who may read a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    Owner,
    /// Unless it replaces one, whose permissions it then keeps.
    Anyone,
}

/// Replaces a file by sync and rename, so that a reader or a crash sees all of it or none.
pub fn write_atomically(path: &Path, bytes: &[u8], readers: Readers) -> io::Result<()> {
    let path = resolve(&std::path::absolute(path)?);
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    if readers == Readers::Anyone {
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    }
    let mut file = builder.tempfile_in(folder)?;
    if let (Readers::Anyone, Ok(existing)) = (readers, fs::metadata(&path)) {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    sync_folder(folder)
}

/// Makes the creation, renaming and removal of a folder's entries survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// A failure to write one of the host's own files.
pub fn unwritable(path: &Path, error: &io::Error) -> Fault {
    Fault::new(
        format!("cannot write {}: {error}", path.display()),
        "check that this user may write there, and that the disk has room",
    )
}

/// Keeps other processes out of a read-change-write of `file` until the result is dropped. The
/// lock is on its folder, because the file itself is replaced.
pub fn lock_folder_of(file: &Path) -> io::Result<File> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    // Windows locks only files.
    let held = if cfg!(unix) { File::open(folder) } else { File::create(folder.join(".lock")) }?;
    held.lock()?;
    Ok(held)
}

/// Changes whenever a file does, even where its time is put back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp([i128; 4]);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let Ok(file) = path.metadata() else { return Self::default() };
        #[cfg(unix)]
        let (identity, changed) = {
            use std::os::unix::fs::MetadataExt;
            (
                file.ino().into(),
                i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec()),
            )
        };
        #[cfg(not(unix))]
        let (identity, changed) = (0, 0);
        let modified = file.modified().ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
        Self([modified.unwrap_or_default().as_nanosecond(), file.len().into(), identity, changed])
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|number| write!(formatter, "{number:x}."))
    }
}
