//! Compiled code on disk. It is native code, so whoever can write it can run anything as this user.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use host_core::disk::{self, Readers};
use host_core::{Digest, Fault};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::LoadError;

pub(crate) struct CodeCache {
    engine: Engine,
    folder: PathBuf,
    /// Stands for wasmtime's version, its settings and the processor.
    settings: u64,
}

impl CodeCache {
    pub(crate) fn new(cache_dir: &Path, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { engine: engine.clone(), folder: cache_dir.join("code"), settings: hasher.finish() }
    }

    /// A cache that cannot be used costs only time, so that is left for [`Self::check`] to report.
    pub(crate) fn get_or_compile(
        &self,
        bytes: &[u8],
        digest: Digest,
    ) -> Result<Component, LoadError> {
        let name = format!("{digest}-{:016x}.cwasm", self.settings);
        if let Ok(component) = self.get(&name) {
            return Ok(component);
        }
        let compiled = Component::from_binary(&self.engine, bytes)
            .map_err(|error| LoadError::Malformed(format!("{error:#}")))?;
        // Code mapped from a file is shared between processes, and can be paged out.
        Ok(self.put(&name, &compiled).and_then(|()| self.get(&name)).unwrap_or(compiled))
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        let probe = self.folder.join("probe");
        let usable =
            self.prepare().and_then(|()| disk::write_atomically(&probe, b"", Readers::Owner));
        usable.map_err(|error| {
            Fault::new(
                format!("compiled code cannot be kept in {}: {error}", self.folder.display()),
                "make that a folder of this user's with mode 700, or set XDG_CACHE_HOME",
            )
        })
    }

    fn prepare(&self) -> io::Result<()> {
        disk::create_private_folder(&self.folder)?;
        open_private_folder(&self.folder).map(drop)
    }

    fn put(&self, name: &str, component: &Component) -> wasmtime::Result<()> {
        self.prepare()?;
        let path = self.folder.join(name);
        Ok(disk::write_atomically(&path, &component.serialize()?, Readers::Owner)?)
    }

    #[expect(unsafe_code, reason = "loading compiled code")]
    fn get(&self, name: &str) -> wasmtime::Result<Component> {
        let (_checked, path) = open_private(&self.folder, name)?;
        // SAFETY: only this user can write the file and its folder, and `put` replaces files whole
        // and never changes one, so it holds what `Component::serialize` produced.
        unsafe { Component::deserialize_file(&self.engine, path) }
    }
}

/// Opens a file that only this user can have written, and gives a path to that very file.
#[cfg(unix)]
fn open_private(folder: &Path, name: &str) -> io::Result<(File, PathBuf)> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{Mode, OFlags};

    let folder = open_private_folder(folder)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(&folder, name, flags, Mode::empty())?);
    require_private(&file)?;
    let path = format!("/dev/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}

#[cfg(unix)]
fn open_private_folder(path: &Path) -> io::Result<File> {
    let folder = File::open(path)?;
    require_private(&folder).map(|()| folder)
}

#[cfg(unix)]
fn require_private(file: &File) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    let metadata = file.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok(())
}

#[cfg(not(unix))]
fn open_private(folder: &Path, name: &str) -> io::Result<(File, PathBuf)> {
    let path = folder.join(name);
    Ok((File::open(&path)?, path))
}

/// On Windows the cache lies in the user's profile, which only that user can write.
#[cfg(not(unix))]
fn open_private_folder(_: &Path) -> io::Result<()> {
    Ok(())
}
