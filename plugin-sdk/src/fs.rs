//! Files in a granted folder. `std::fs` works there too; this adds what it lacks.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Where `path` leads, taken from `root` (such as `/workspace`) unless it starts with `root`.
///
/// The host refuses any path outside a grant. This gives the model a better message first.
pub fn inside(root: &str, path: &str) -> Result<PathBuf> {
    let full: PathBuf = Path::new(root).join(path).components().collect();
    let depth = full.strip_prefix(root).ok().and_then(|rest| {
        rest.components().try_fold(0usize, |depth, component| match component {
            Component::ParentDir => depth.checked_sub(1),
            _ => Some(depth + 1),
        })
    });
    depth.map(|_| full).ok_or_else(|| Error::denied(format_args!("{path} is outside {root}")))
}

/// Replaces a file with what `write` writes, so that a reader or a crash sees all of it or none.
///
/// The file keeps its permissions, and a link to it stays a link.
pub fn replace<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let path = follow_links(path)?;
    let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), path.is_dir()) else {
        return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
    };
    // The host gives a new file of this name the permissions of the one that it is to replace.
    let draft =
        folder.join(format!(".{}.{:x}.tmp", name.display(), RandomState::new().hash_one(0) as u32));
    let mut file = BufWriter::with_capacity(64 << 10, File::create_new(&draft)?);
    let synced = write(&mut file).and_then(|output| {
        file.flush()?;
        file.get_ref().sync_all()?;
        Ok(output)
    });
    // Windows renames and removes no file that is open.
    drop(file);
    let written = synced.and_then(|output| Ok(fs::rename(&draft, &path).map(|()| output)?));
    match written {
        Ok(_) => match File::open(folder)?.sync_all() {
            // Windows cannot sync a folder, and the file has been replaced.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            synced => synced?,
        },
        Err(_) => fs::remove_file(&draft)?,
    }
    written
}

fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = path.with_file_name(fs::read_link(&path)?);
    }
    Err(Error::failed("too many levels of symbolic links"))
}
