//! What a plugin can reach. Each capability is one module, with the same three stages: link once,
//! configure for each plugin, prepare for each instance.

pub mod dirs;
mod http;
mod protected;
mod site;

use std::collections::BTreeMap;
use std::sync::Arc;

use host_core::{Access, Faults, Outbound, SlotName};
use serde::Deserialize;
use wasmtime::component::Linker;
use wasmtime_wasi::WasiCtxBuilder;

pub use self::protected::Protected;
use self::site::Binder;
pub use self::site::{Site, Slot};
use crate::instance::State;
use crate::{Invocation, LimitSettings};

pub type Slots<T> = BTreeMap<SlotName, T>;

/// A manifest's `[needs]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    pub dirs: Slots<dirs::DirNeed>,
}

/// The config's `[grants.PLUGIN]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub dirs: Slots<dirs::DirGrant>,
    pub limits: LimitSettings,
}

impl Grants {
    /// Whether nothing can be reached through these. Limits are not something to reach.
    pub fn is_empty(&self) -> bool {
        self.dirs.is_empty()
    }
}

/// What one plugin gets: for each need, the lesser of it and its grant.
#[derive(Default)]
pub struct Capabilities {
    plugin: String,
    slots: Vec<Slot>,
    mounts: Vec<dirs::Mount>,
}

impl Capabilities {
    /// Fills what it can, so that a report can show each need beside its grant, faults or not.
    pub fn configure(needs: &Needs, grants: &Grants, site: &Site<'_>) -> (Self, Faults) {
        let mut binder = Binder::new(site);
        let mounts = binder.bind(&needs.dirs, &grants.dirs);
        let (slots, faults) = binder.finish();
        (Self { plugin: site.plugin.to_string(), slots, mounts }, faults)
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Everything that the plugin can reach, a line for each grant.
    pub fn reach(&self) -> Vec<String> {
        let granted = self.slots.iter().filter_map(|slot| Some((&slot.name, slot.grant.as_ref()?)));
        granted.map(|(name, grant)| format!("{name}: {grant}")).collect()
    }

    /// [`Access::Write`] if any grant could change anything.
    pub fn access(&self) -> Access {
        self.slots.iter().map(|slot| slot.access).max().unwrap_or_default()
    }
}

/// All of WASI is linked whatever is granted, because many components import all of it.
pub(crate) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    http::link(linker)?;
    linker.allow_shadowing(true);
    dirs::link(linker)
}

/// A plugin's capabilities as one call holds them.
pub(crate) struct Prepared {
    capabilities: Arc<Capabilities>,
    /// The most that the tool's effect allows, whatever was granted.
    ceiling: Access,
    http: http::Prepared,
    refusal: Option<String>,
}

impl Prepared {
    pub(crate) fn new(invocation: &Invocation, wasi: &mut WasiCtxBuilder) -> Self {
        dirs::prepare(wasi);
        Self {
            capabilities: Arc::clone(&invocation.capabilities),
            ceiling: invocation.effect.access(),
            http: http::Prepared::default(),
            refusal: None,
        }
    }

    /// Notes what the plugin tried, and why it may not.
    fn refuse(&mut self, tried: &str, why: &str) {
        let tried = host_core::text::clip(tried, 300);
        self.refusal =
            Some(format!("plugin `{}` may not {tried}: {why}", self.capabilities.plugin));
    }

    /// The last refusal, and the requests made.
    pub(crate) fn finish(self) -> (Option<String>, Vec<Outbound>) {
        (self.refusal, Vec::new())
    }
}
