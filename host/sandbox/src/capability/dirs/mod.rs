//! Folders. The need `dirs.NAME` appears to the plugin as `/NAME`.

mod guards;
mod reader;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use cap_primitives::fs::open_ambient_dir;
use host_core::{Access, Fault, SlotName, disk};
use schemars::JsonSchema;
use serde::Deserialize;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, Dir};
use wasmtime_wasi::{FsPerms, OpenMode, WasiCtxBuilder};

use super::Capabilities;
use super::site::{Asked, Filled, Need, Site};
use crate::instance::State;

/// The version that wasmtime-wasi links, whose functions ours replace.
const WASI_VERSION: &str = "0.2.12";

/// Where a plugin finds its resource files, so no need may have this name.
pub const RESOURCES: &str = "resources";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DirNeed {
    #[serde(default)]
    pub access: Access,
    pub why: Option<String>,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DirGrant {
    pub path: PathBuf,
    #[serde(default)]
    pub access: Access,
}

pub(super) struct Mount {
    name: String,
    /// Has no link in it.
    path: PathBuf,
    access: Access,
}

impl Need for DirNeed {
    const KIND: &'static str = "dirs";
    type Grant = DirGrant;
    type Capability = Mount;

    fn asked(&self) -> Asked<'_> {
        let example = format!("{{ path = \"FOLDER\", access = \"{}\" }}", self.access);
        Asked {
            words: format!("{} a folder", self.access),
            why: &self.why,
            optional: self.optional,
            example,
        }
    }

    fn fill(
        &self,
        name: &SlotName,
        grant: &DirGrant,
        site: &Site<'_>,
    ) -> Result<Filled<Mount>, Fault> {
        let path = disk::folder("the granted folder", &site.config.resolve(&grant.path))?;
        let access = self.access.min(grant.access);
        site.protected.check(&path, access)?;
        let words = format!("{access} {}", path.display());
        Ok(Filled { capability: Mount { name: name.to_string(), path, access }, words, access })
    }
}

impl Capabilities {
    /// Shows the plugin its own resource files, from the host's verified copy of them.
    pub fn mount_resources(&mut self, folder: PathBuf) {
        self.mounts.push(Mount { name: RESOURCES.to_owned(), path: folder, access: Access::Read });
    }
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut preopens = linker.instance(&format!("wasi:filesystem/preopens@{WASI_VERSION}"))?;
    preopens.func_wrap_async("get-directories", |mut store, (): ()| {
        Box::new(async move { Ok((open_mounts(store.data_mut()).await?,)) })
    })?;
    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI_VERSION}"))?;
    guards::link(&mut types)?;
    reader::link(&mut types)
}

pub(super) fn prepare(wasi: &mut WasiCtxBuilder) {
    // Every descriptor comes from `open_mounts`, which has moved the call to a thread of its own.
    wasi.allow_blocking_current_thread(true);
}

/// Folders are opened when the guest first asks, so a call that touches none pays nothing for them.
async fn open_mounts(state: &mut State) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
    let capabilities = Arc::clone(&state.granted.capabilities);
    let mut opened = Vec::new();
    for mount in &capabilities.mounts {
        state.thread.enter().await;
        let folder = mount.open(state.granted.ceiling).map_err(|error| {
            wasmtime::format_err!("cannot open its folder {}: {error}", mount.path.display())
        })?;
        let descriptor = state.table.push(Descriptor::Dir(folder))?;
        opened.push((descriptor, format!("/{}", mount.name)));
    }
    Ok(opened)
}

impl Mount {
    fn open(&self, ceiling: Access) -> io::Result<Dir> {
        let folder = open_ambient_dir(&self.path, cap_primitives::ambient_authority())?;
        if std::fs::canonicalize(&self.path)? != self.path {
            return Err(io::Error::other("it has been replaced by a link"));
        }
        Ok(match self.access.min(ceiling) {
            Access::Read => Dir::new(folder, FsPerms::ReadOnly, OpenMode::READ, true),
            Access::Write => Dir::new(folder, FsPerms::ReadWrite, OpenMode::all(), true),
        })
    }
}
