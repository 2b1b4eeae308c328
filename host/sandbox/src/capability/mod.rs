//! What a plugin can reach. Each capability is one module, with the same three stages: link once,
//! configure for each plugin, prepare for each instance.

pub mod commands;
pub mod dirs;
pub mod env;
pub mod http;
pub mod kv;
pub mod plugins;
mod prepared;
mod protected;
pub mod secrets;
mod settings;
mod site;
pub mod sql;

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::future::join_all;
use host_core::{Access, Faults, Finding, SlotName, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use wasmtime::component::{HasSelf, Linker};

pub(crate) use self::prepared::Prepared;
pub use self::prepared::Services;
pub use self::protected::Protected;
use self::site::Binder;
pub use self::site::{Site, Slot};
use crate::LimitSettings;
use crate::instance::State;

pub type Slots<T> = BTreeMap<SlotName, T>;

/// A manifest's `[needs]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    pub dirs: Slots<dirs::DirNeed>,
    pub http: Slots<http::HttpNeed>,
    pub secrets: Slots<secrets::SecretNeed>,
    pub sql: Slots<sql::SqlNeed>,
    pub env: Slots<env::EnvNeed>,
    pub kv: Slots<kv::KvNeed>,
    pub commands: Slots<commands::CommandNeed>,
    pub plugins: Slots<plugins::PluginNeed>,
}

/// The config's `[grants.PLUGIN]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub dirs: Slots<dirs::DirGrant>,
    pub http: Slots<http::HttpGrant>,
    pub secrets: Slots<secrets::SecretGrant>,
    pub sql: Slots<sql::SqlGrant>,
    pub env: Slots<env::EnvGrant>,
    pub kv: Slots<kv::KvGrant>,
    pub commands: Slots<commands::CommandGrant>,
    pub plugins: Slots<plugins::PluginGrant>,
    pub settings: Map<String, Value>,
    pub limits: LimitSettings,
}

impl Grants {
    /// The granted programs that can be found.
    pub fn programs(&self, config: &Source) -> impl Iterator<Item = PathBuf> {
        let scripts = self
            .commands
            .values()
            .flat_map(|grant| grant.code_files(config))
            .map(|file| config.resolve(&file));
        self.commands.values().filter_map(|grant| grant.locate(config).ok()).chain(scripts)
    }

    pub fn secret_sources(&self) -> impl Iterator<Item = secrets::SecretSource<'_>> {
        let of_databases = self.sql.values().flat_map(sql::SqlGrant::password_sources);
        self.secrets.values().flat_map(secrets::SecretGrant::sources).chain(of_databases)
    }

    /// As the config writes them.
    pub fn ca_files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_databases = self.sql.values().flat_map(|grant| &grant.ca_file);
        self.http.values().flat_map(|grant| &grant.ca_file).chain(of_databases)
    }
}

/// What one plugin gets: for each need, the lesser of it and its grant.
#[derive(Default)]
pub struct Capabilities {
    plugin: String,
    slots: Vec<Slot>,
    mounts: Vec<dirs::Mount>,
    http: http::Http,
    databases: Vec<sql::Database>,
    variables: Vec<Option<(String, String)>>,
    stores: Vec<kv::Space>,
    commands: Vec<commands::Command>,
    dependencies: Vec<plugins::Dependency>,
    settings: Map<String, Value>,
}

/// What [`Capabilities::configure`] makes of a plugin's needs and grants.
pub struct Configured {
    /// Filled as far as can be, so that a report can show each need beside its grant.
    pub capabilities: Capabilities,
    pub faults: Faults,
    /// Grants that nothing needs. They give nothing and stop nothing, which lets an operator
    /// grant what an upgrade will need while the old version runs.
    pub surplus: Faults,
}

/// Whether a check may use the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    Online,
    Offline,
}

impl Capabilities {
    /// Reads the files and variables that the grants name, and contacts nothing.
    pub fn configure(needs: &Needs, site: &Site<'_>) -> Configured {
        let (grants, mut binder) = (site.grants, Binder::new(site));
        let mounts = binder.bind(&needs.dirs, &grants.dirs);
        let endpoints = binder.bind(&needs.http, &grants.http);
        let credentials = binder.bind(&needs.secrets, &grants.secrets);
        let capabilities = Self {
            plugin: site.plugin.to_string(),
            mounts,
            http: http::Http::new(endpoints, credentials, site.limits.requests),
            databases: binder.bind(&needs.sql, &grants.sql),
            variables: binder.bind(&needs.env, &grants.env),
            stores: binder.bind(&needs.kv, &grants.kv),
            commands: binder.bind(&needs.commands, &grants.commands),
            dependencies: binder.bind(&needs.plugins, &grants.plugins),
            settings: grants.settings.clone(),
            slots: binder.slots,
        };
        Configured { capabilities, faults: binder.faults, surplus: binder.surplus }
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn dependencies(&self) -> &[plugins::Dependency] {
        &self.dependencies
    }

    /// Everything that the plugin is given, a line for each grant.
    pub fn reach(&self) -> Vec<String> {
        let granted = self.slots.iter().filter_map(|slot| Some((&slot.name, slot.grant.as_ref()?)));
        let settings = (!self.settings.is_empty())
            .then(|| format!("settings: {}", Value::from(self.settings.clone())));
        granted.map(|(name, grant)| format!("{name}: {grant}")).chain(settings).collect()
    }

    /// [`Access::Write`] if any grant could change anything, other plugins' tools aside.
    pub fn access(&self) -> Access {
        self.slots.iter().map(|slot| slot.access).max().unwrap_or_default()
    }

    /// Tries each granted server and database. Gives the kind and name of the slot with each finding.
    pub async fn probe(&self, contact: Contact) -> Vec<(&'static str, SlotName, Finding)> {
        let databases = join_all(self.databases.iter().map(|database| database.probe(contact)));
        let (http, databases) = futures::join!(self.http.probe(contact), databases);
        let databases = self
            .databases
            .iter()
            .zip(databases)
            .map(|(database, finding)| ("sql", database.name.clone(), finding));
        http.into_iter().map(|(name, finding)| ("http", name, finding)).chain(databases).collect()
    }
}

/// All of WASI is linked whatever is granted, because many components import all of it.
pub(crate) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    crate::bindings::Plugin::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    http::link(linker)?;
    linker.allow_shadowing(true);
    dirs::link(linker)
}
