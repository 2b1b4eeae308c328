//! The operator's settings for a plugin, checked against the plugin's own schema.

use host_core::Schema;
use serde_json::Value;

use super::Capabilities;
use crate::bindings::imports::settings;
use crate::instance::State;

impl Capabilities {
    /// Says what is wrong with the settings, given the schema that the plugin described.
    pub fn check_settings(&self, schema: Option<&Schema>) -> Result<(), String> {
        match schema {
            Some(schema) => schema.check(&self.settings.clone().into()),
            None if self.settings.is_empty() => Ok(()),
            None => Err("it takes none".to_owned()),
        }
    }
}

impl settings::Host for State {
    async fn get(&mut self) -> String {
        Value::from(self.granted.capabilities.settings.clone()).to_string()
    }
}
