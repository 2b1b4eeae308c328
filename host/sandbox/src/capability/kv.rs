//! A key-value store for each plugin and user, with a quota.

use std::sync::Arc;

use host_core::{Access, ErrorKind, Fault, Size, SlotName, StoreError, ToolError, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::site::{Asked, Filled, Need, Site, plain_need};
use super::{Prepared, Services};
use crate::bindings::imports::key_value;
use crate::bindings::imports::types::Error;
use crate::instance::State;

const QUOTA: Size = Size::mebibytes(1);
const LONGEST_KEY: usize = 1024;

plain_need!(KvNeed);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KvGrant {
    /// For each user.
    pub quota: Option<Size>,
}

pub(super) struct Space {
    name: SlotName,
    quota: Size,
}

impl Need for KvNeed {
    const KIND: &'static str = "kv";
    type Grant = KvGrant;
    type Capability = Space;

    fn asked(&self) -> Asked<'_> {
        let example = format!("{{ quota = \"{QUOTA}\" }}");
        Asked {
            words: "a key-value store".to_owned(),
            why: &self.why,
            optional: self.optional,
            example,
        }
    }

    fn fill(&self, name: &SlotName, grant: &KvGrant, _: &Site<'_>) -> Result<Filled<Space>, Fault> {
        let quota = grant.quota.unwrap_or(QUOTA);
        Ok(Filled {
            capability: Space { name: name.clone(), quota },
            words: format!("{quota} for each user"),
            access: Access::Write,
        })
    }
}

/// One user's part of one granted store.
struct Opened {
    services: Arc<dyn Services>,
    space: String,
    name: SlotName,
    quota: Size,
}

impl Prepared {
    fn open_store(&self, slot: &str) -> Result<Opened, ToolError> {
        let found = self.capabilities.stores.iter().find(|space| space.name.as_str() == slot);
        let (Space { name, quota }, services) =
            (found.ok_or_else(|| self.ungranted("kv", slot))?, self.services()?);
        let space = json!([self.capabilities.plugin, name, services.user()]).to_string();
        Ok(Opened { services, space, name: name.clone(), quota: *quota })
    }

    async fn put(
        &mut self,
        slot: &str,
        key: &str,
        value: Option<Vec<u8>>,
    ) -> Result<(), ToolError> {
        let Opened { services, space, name, quota } = self.open_store(slot)?;
        let tried = format!("change {key:?} in `kv.{name}`");
        self.require_write(&tried, "kv", &name, Access::Write)?;
        if key.len() > LONGEST_KEY {
            return Err(ToolError::new(
                ErrorKind::InvalidInput,
                format!("a key holds at most {LONGEST_KEY} bytes"),
            ));
        }
        if services.key_value().put(&space, key, value, quota).await.map_err(away)? {
            return Ok(());
        }
        let why = format!(
            "that takes a `quota` above {quota} on `kv.{name}` in [grants.{}]",
            self.capabilities.plugin
        );
        Err(self.capabilities.denied(&tried, &why))
    }
}

impl key_value::Host for State {
    async fn get(&mut self, slot: String, key: String) -> Result<Option<Vec<u8>>, Error> {
        let Opened { services, space, .. } = self.granted.open_store(&slot)?;
        Ok(services.key_value().get(&space, &key).await.map_err(away)?)
    }

    async fn set(&mut self, slot: String, key: String, value: Vec<u8>) -> Result<(), Error> {
        Ok(self.granted.put(&slot, &key, Some(value)).await?)
    }

    async fn delete(&mut self, slot: String, key: String) -> Result<(), Error> {
        Ok(self.granted.put(&slot, &key, None).await?)
    }

    async fn keys(&mut self, slot: String, prefix: String) -> Result<Vec<String>, Error> {
        let Opened { services, space, .. } = self.granted.open_store(&slot)?;
        Ok(services.key_value().keys(&space, &prefix).await.map_err(away)?)
    }
}

fn away(error: StoreError) -> ToolError {
    ToolError::new(ErrorKind::Unavailable, text::with_causes(&error))
}
