//! `store`: a PostgreSQL that several machines share, in place of the SQLite file in the state directory.

use std::path::{Path, PathBuf};

use host_catalog::Lock;
use host_core::{Fault, disk};
use host_net::postgres::{Server, parse_url};
use host_sandbox::capability::secrets::SecretSource;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Config;

/// Where a password is looked for when the config names no place.
const USUAL_VARIABLE: &str = "PGPASSWORD";

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct StoreSettings(Table);

impl JsonSchema for StoreSettings {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "StoreSettings".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "string"}, Table::json_schema(generator)]})
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    url: String,
    password_env: Option<String>,
    password_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
}

/// A table, or its `url` alone.
impl TryFrom<toml::Value> for StoreSettings {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let table = match value {
            toml::Value::String(url) => Table { url, ..Table::default() },
            table => table.try_into().map_err(|error| error.message().to_owned())?,
        };
        parse_url(&table.url)
            .map(|_| Self(table))
            .map_err(|fault| format!("{}: {}", fault.message, fault.fix))
    }
}

impl StoreSettings {
    pub(super) fn password(&self) -> SecretSource<'_> {
        let variable =
            SecretSource::Variable(self.0.password_env.as_deref().unwrap_or(USUAL_VARIABLE));
        self.0.password_file.as_deref().map_or(variable, SecretSource::File)
    }

    pub(crate) fn url(&self) -> &str {
        &self.0.url
    }

    pub(super) fn ca_file(&self) -> Option<&PathBuf> {
        self.0.ca_file.as_ref()
    }
}

impl Config {
    /// `None` where the store is SQLite's. Nothing is contacted.
    pub fn store_server(&self) -> Result<Option<Server>, Fault> {
        let Some(store @ StoreSettings(Table { url, password_env, password_file, ca_file })) =
            &self.settings.store
        else {
            return Ok(None);
        };
        let server = match store.password().read("password_env", &self.source) {
            Err(fault) if password_env.is_some() || password_file.is_some() => Err(fault),
            password => Server::new(
                url,
                password.ok(),
                ca_file.as_deref(),
                &self.settings.network,
                &self.source,
            ),
        };
        server.map(Some).map_err(|fault| fault.at(self.source.place(&["store"])))
    }

    /// Whether other machines may use the store too.
    pub fn is_shared(&self) -> bool {
        self.settings.store.is_some()
    }

    /// Tells this config's served sessions and releases from those of others in the same store. A shared store has one set-up.
    pub fn queue(&self) -> String {
        if self.is_shared() { "shared".to_owned() } else { self.own_queue() }
    }

    /// Its name in a store on this machine: its path, unless it has moved here with a state directory of its own, or with a lock file that has its name.
    pub fn own_queue(&self) -> String {
        let find = || {
            let path = super::known::identity(self.source.path());
            let folder = path.parent().filter(|folder| {
                self.settings.state_dir.is_some()
                    && disk::resolve(&self.state_dir()).starts_with(folder)
            });
            let former = Lock::read(&self.lock_path())
                .unwrap_or_default()
                .set_up
                .filter(|former| !Path::new(former).exists());
            former.unwrap_or_else(|| {
                folder
                    .and_then(|folder| path.strip_prefix(folder).ok())
                    .unwrap_or(&path)
                    .display()
                    .to_string()
            })
        };
        self.name.get_or_init(find).clone()
    }
}
