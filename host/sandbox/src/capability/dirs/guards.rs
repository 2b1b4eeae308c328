//! What WASI's own file system would allow inside a granted folder, and must not.
//!
//! Wasmtime keeps every path inside its folder. On top of that, a guest may open only regular files
//! and folders, cannot make a symbolic link, and replaces a file without changing its permissions.

use std::fs::File;
use std::io;
use std::sync::Arc;

use host_core::Access;
use wasmtime::component::{LinkerInstance, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{FsError, FsResult};

use super::RESOURCES;
use crate::capability::prepared::READ_TOOL;
use crate::instance::State;

type Folder = Resource<Descriptor>;

const NO_LINKS: &str = "no grant lets a plugin make a symbolic link";

pub(super) fn link(types: &mut LinkerInstance<'_, State>) -> wasmtime::Result<()> {
    types.func_wrap_async(
        "[method]descriptor.open-at",
        |mut store, (folder, follow, path, how, flags): (Folder, _, String, _, _)| {
            Box::new(async move {
                for_guest(open(store.data_mut(), &folder, follow, &path, how, flags).await)
            })
        },
    )?;
    types.func_wrap_async(
        "[method]descriptor.rename-at",
        |mut store, (from, old, to, new): (Folder, String, Folder, String)| {
            Box::new(async move { for_guest(rename(store.data_mut(), from, old, to, new).await) })
        },
    )?;
    types.func_wrap_async(
        "[method]descriptor.link-at",
        |mut store, (from, follow, old, to, new): (Folder, PathFlags, String, Folder, String)| {
            Box::new(async move {
                let state = store.data_mut();
                for_guest(match refuse_links(state, &from, &old).await {
                    Ok(()) => state.filesystem().link_at(from, follow, old, to, new).await,
                    Err(refused) => Err(refused),
                })
            })
        },
    )?;
    types.func_wrap(
        "[method]descriptor.symlink-at",
        |mut store, (_, _, path): (Folder, String, String)| {
            for_guest::<()>(Err(refuse(store.data_mut(), &format!("make {path}"), NO_LINKS)))
        },
    )?;
    types.func_wrap_async(
        "[method]descriptor.create-directory-at",
        |mut store, (folder, path): (Folder, String)| {
            Box::new(async move {
                let state = store.data_mut();
                for_guest(match require_writable(state, &folder, &path) {
                    Ok(()) => state.filesystem().create_directory_at(folder, path).await,
                    Err(refused) => Err(refused),
                })
            })
        },
    )
}

async fn open(
    state: &mut State,
    folder: &Folder,
    follow: PathFlags,
    path: &str,
    how: OpenFlags,
    flags: DescriptorFlags,
) -> FsResult<Resource<Descriptor>> {
    if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
        || flags.contains(DescriptorFlags::WRITE)
    {
        require_writable(state, folder, path)?;
    }
    match kind(state, folder, follow, path).await {
        Ok(
            DescriptorType::RegularFile | DescriptorType::Directory | DescriptorType::SymbolicLink,
        ) => {}
        // Opening a FIFO or a device can block for ever, and nothing can stop it.
        Ok(_) => {
            return Err(refuse(
                state,
                &format!("open {path}"),
                "it is not a regular file or a folder",
            ));
        }
        Err(error) if error.downcast_ref() == Some(&ErrorCode::NotPermitted) => {
            return Err(refuse(
                state,
                &format!("open {path}"),
                "it leads outside the granted folder",
            ));
        }
        Err(error) if error.downcast_ref() == Some(&ErrorCode::NoEntry) => {}
        Err(error) => return Err(error),
    }
    let opened =
        state.filesystem().open_at(borrow(folder), follow, path.to_owned(), how, flags).await?;
    // A draft must not be readable by more users than the file that it is going to replace.
    if how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE)
        && let Some(original) = draft_of(path)
        && let Some(original) =
            regular_file(state, folder, &original, DescriptorFlags::READ).await?
        && let Descriptor::File(draft) = state.table.get(&opened)?
    {
        copy_permissions(&original, &draft.file)?;
    }
    Ok(opened)
}

async fn rename(
    state: &mut State,
    from: Folder,
    old: String,
    to: Folder,
    new: String,
) -> FsResult<()> {
    require_writable(state, &from, &old)?;
    require_writable(state, &to, &new)?;
    refuse_links(state, &from, &old).await?;
    // WASI has no chmod. Opening it to write also keeps a read-only file from being replaced.
    if let Some(original) = regular_file(state, &to, &new, DescriptorFlags::WRITE).await?
        && let Some(replacement) = regular_file(state, &from, &old, DescriptorFlags::READ).await?
    {
        copy_permissions(&original, &replacement)?;
    }
    state.filesystem().rename_at(from, old, to, new).await
}

/// `logs/app.conf`, for `logs/.app.conf.ANYTHING.tmp`.
fn draft_of(path: &str) -> Option<String> {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let (original, _) = name.strip_prefix('.')?.strip_suffix(".tmp")?.rsplit_once('.')?;
    Some(format!("{folder}{original}"))
}

/// A relative link leads somewhere else from another folder, so moving one would make a new one.
async fn refuse_links(state: &mut State, folder: &Folder, path: &str) -> FsResult<()> {
    match kind(state, folder, PathFlags::empty(), path).await? {
        DescriptorType::SymbolicLink => {
            Err(refuse(state, &format!("move the link {path}"), NO_LINKS))
        }
        _ => Ok(()),
    }
}

/// Wasmtime would refuse too, but could not say which grant is lacking.
fn require_writable(state: &mut State, folder: &Folder, path: &str) -> FsResult<()> {
    if !matches!(state.table.get(folder)?, Descriptor::Dir(dir) if dir.perms.write_not_permitted())
    {
        return Ok(());
    }
    let capabilities = &state.granted.capabilities;
    let read_only = capabilities
        .mounts
        .iter()
        .filter(|mount| mount.access == Access::Read && mount.name != RESOURCES);
    let slots: Vec<_> = read_only.map(|mount| format!("`dirs.{}`", mount.name)).collect();
    let tried = format!("write {}", draft_of(path).as_deref().unwrap_or(path));
    let may_write = capabilities.mounts.iter().any(|mount| mount.access == Access::Write);
    let why = match state.granted.ceiling {
        Access::Read if may_write => {
            state.granted.log.overreach(capabilities.denied(&tried, READ_TOOL));
            READ_TOOL.to_owned()
        }
        _ if slots.is_empty() => "no grant lets a plugin change its resource files".to_owned(),
        _ => format!(
            "that takes `access = \"write\"` on {} in its needs and in [grants.{}] (with --dir, add --write)",
            slots.join(" or "),
            capabilities.plugin,
        ),
    };
    Err(refuse(state, &tried, &why))
}

async fn kind(
    state: &mut State,
    folder: &Folder,
    follow: PathFlags,
    path: &str,
) -> FsResult<DescriptorType> {
    Ok(state.filesystem().stat_at(borrow(folder), follow, path.to_owned()).await?.type_)
}

async fn regular_file(
    state: &mut State,
    folder: &Folder,
    path: &str,
    flags: DescriptorFlags,
) -> FsResult<Option<Arc<File>>> {
    let (follow, how) = (PathFlags::empty(), OpenFlags::empty());
    if !matches!(kind(state, folder, follow, path).await, Ok(DescriptorType::RegularFile)) {
        return Ok(None);
    }
    let opened =
        state.filesystem().open_at(borrow(folder), follow, path.to_owned(), how, flags).await?;
    Ok(match state.table.delete(opened)? {
        Descriptor::File(file) => Some(file.file),
        Descriptor::Dir(_) => None,
    })
}

#[cfg(unix)]
fn copy_permissions(from: &File, to: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let original = from.metadata()?;
    // Only root can give a file away; anyone else keeps the group where they belong to it.
    let owned = fchown(to, Some(original.uid()), Some(original.gid()))
        .or_else(|_| fchown(to, None, Some(original.gid())));
    // Under another group, that group's permissions would open the file to other people.
    let kept = if owned.is_ok() { 0o777 } else { 0o707 };
    to.set_permissions(PermissionsExt::from_mode(original.mode() & kept))
}

/// On Windows the replacement takes its folder's.
#[cfg(not(unix))]
fn copy_permissions(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}

fn refuse(state: &mut State, tried: &str, why: &str) -> FsError {
    state.granted.log.untold(state.granted.capabilities.denied(tried, why));
    ErrorCode::NotPermitted.into()
}

fn borrow(folder: &Folder) -> Folder {
    Resource::new_borrow(folder.rep())
}

/// An error code goes to the guest; any other error ends the call.
fn for_guest<T>(result: FsResult<T>) -> wasmtime::Result<(Result<T, ErrorCode>,)> {
    match result {
        Ok(value) => Ok((Ok(value),)),
        Err(error) => Ok((Err(error.downcast()?),)),
    }
}
