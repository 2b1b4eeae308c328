//! Other plugins' tools. The loader checks versions and cycles, and the gate makes the calls.

use host_core::{Access, ErrorKind, Fault, Json, Outcome, SlotName, ToolError, ToolName, text};
use schemars::JsonSchema;
use semver::VersionReq;
use serde::Deserialize;

use super::Prepared;
use super::site::{Asked, Filled, Need, Site};
use crate::bindings::imports::plugins;
use crate::bindings::imports::types::{Answer, Error};
use crate::instance::State;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginNeed {
    #[serde(default)]
    #[schemars(with = "String")]
    pub version: VersionReq,
    pub why: Option<String>,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginGrant {
    /// With none, all of them.
    pub tools: Option<Vec<ToolName>>,
}

/// A plugin whose tools another may call.
#[derive(Clone, Debug)]
pub struct Dependency {
    pub plugin: SlotName,
    pub version: VersionReq,
    pub tools: Option<Vec<ToolName>>,
}

impl Dependency {
    pub fn allows(&self, tool: &ToolName) -> bool {
        tool.split().is_some_and(|(plugin, _)| plugin == self.plugin.as_str())
            && self.tools.as_ref().is_none_or(|tools| tools.contains(tool))
    }
}

impl Need for PluginNeed {
    const KIND: &'static str = "plugins";
    type Grant = PluginGrant;
    type Capability = Dependency;

    fn asked(&self) -> Asked<'_> {
        let words = format!("the tools of version {}", self.version);
        Asked { words, why: &self.why, optional: self.optional, example: "{}".to_owned() }
    }

    fn fill(
        &self,
        name: &SlotName,
        grant: &PluginGrant,
        _: &Site<'_>,
    ) -> Result<Filled<Dependency>, Fault> {
        let words = grant
            .tools
            .as_ref()
            .map_or("all of its tools, with its own grants".to_owned(), text::list);
        let dependency = Dependency {
            plugin: name.clone(),
            version: self.version.clone(),
            tools: grant.tools.clone(),
        };
        Ok(Filled { capability: dependency, words, access: Access::Read })
    }
}

impl Prepared {
    async fn call(&mut self, tool: &str, arguments: String) -> Result<Outcome, ToolError> {
        let invalid = |error: &dyn std::error::Error| {
            ToolError::new(ErrorKind::InvalidInput, error.to_string())
        };
        let tool: ToolName = tool.parse().map_err(|error| invalid(&error))?;
        if !self.capabilities.dependencies.iter().any(|dependency| dependency.allows(&tool)) {
            let (plugin, (callee, _)) =
                (&self.capabilities.plugin, tool.split().unwrap_or_default());
            let why = format!(
                "that takes `plugins.{callee}` in its needs and in [grants.{plugin}], with that tool in any `tools`"
            );
            return Err(self.capabilities.denied(&format!("call `{tool}`"), &why));
        }
        let arguments = Json::from_text(arguments).map_err(|error| invalid(&error))?;
        Ok(self.services()?.call(tool, arguments).await)
    }
}

impl plugins::Host for State {
    async fn call(&mut self, tool: String, arguments: String) -> Result<Answer, Error> {
        crate::bindings::answer(self.granted.call(&tool, arguments).await?)
    }
}
