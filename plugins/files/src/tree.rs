//! Walks a folder in the order of its names.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use host_sdk::{Error, Result};
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags,
};

use crate::{WORKSPACE, shown};

pub(crate) enum Entry<'a> {
    File(&'a Path),
    Folder(&'a Path),
    /// Something that cannot be read or entered, and why.
    Skipped(&'a Path, &'a str),
}

/// Visits what lies below `root`, down to `depth` levels, until `visit` breaks.
pub(crate) fn walk(
    root: &Path,
    depth: u32,
    visit: &mut dyn FnMut(Entry<'_>) -> ControlFlow<()>,
) -> Result<()> {
    let workspace = get_directories().into_iter().find(|(_, name)| name == WORKSPACE);
    let (workspace, _) = workspace.ok_or_else(|| Error::denied("no folder is granted"))?;
    let mut pending = vec![(root.to_owned(), DescriptorType::Directory, 0)];
    while let Some((path, kind, level)) = pending.pop() {
        let entry = classify(&path, kind);
        let enters = matches!(entry, Entry::Folder(_)) && level < depth;
        if level > 0 && visit(entry).is_break() {
            break;
        }
        if !enters {
            continue;
        }
        let skipped = if level > 0 && path.ends_with(".git") {
            Some("version history; give its path to look inside".to_owned())
        } else {
            match children(&workspace, &path) {
                Ok((children, unreadable)) => {
                    pending.extend(
                        children.into_iter().rev().map(|(path, kind)| (path, kind, level + 1)),
                    );
                    (unreadable > 0).then(|| format!("{unreadable} of its entries cannot be read, or have names that are not UTF-8"))
                }
                Err(code) if level == 0 => {
                    return Err(Error::failed(code.name()).about(shown(&path)));
                }
                Err(code) => Some(format!("cannot be listed ({})", code.name())),
            }
        };
        if skipped.is_some_and(|why| visit(Entry::Skipped(&path, &why)).is_break()) {
            break;
        }
    }
    Ok(())
}

fn classify(path: &Path, kind: DescriptorType) -> Entry<'_> {
    match kind {
        DescriptorType::RegularFile => Entry::File(path),
        DescriptorType::Directory => Entry::Folder(path),
        DescriptorType::SymbolicLink => match path.metadata() {
            Ok(target) if target.is_file() => Entry::File(path),
            // Following it could lead round in a circle.
            Ok(target) if target.is_dir() => {
                Entry::Skipped(path, "a link to a folder; give its path to look inside")
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Entry::Skipped(path, "a link that leads outside the workspace")
            }
            Ok(_) | Err(_) => Entry::Skipped(path, "a link to no regular file"),
        },
        _ => Entry::Skipped(path, "not a regular file"),
    }
}

/// A folder's entries in order, and how many could not be read. `std::fs::read_dir` would stop at
/// the first name that is not UTF-8 and drop the rest.
fn children(
    workspace: &Descriptor,
    folder: &Path,
) -> Result<(Vec<(PathBuf, DescriptorType)>, usize), ErrorCode> {
    let relative = format!("./{}", shown(folder));
    let opened = workspace.open_at(
        PathFlags::SYMLINK_FOLLOW,
        &relative,
        OpenFlags::DIRECTORY,
        DescriptorFlags::READ,
    )?;
    let entries = opened.read_directory()?;
    let (mut children, mut unreadable) = (Vec::new(), 0);
    while let Some(entry) = entries.read_directory_entry().transpose() {
        match entry {
            Ok(entry) => children.push((folder.join(entry.name), entry.type_)),
            Err(_) => unreadable += 1,
        }
    }
    children.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok((children, unreadable))
}
