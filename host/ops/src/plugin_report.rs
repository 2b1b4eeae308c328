//! A plugin as doctor and `plugin trust` show it.

use std::path::PathBuf;

use host_catalog::Entry;
use host_core::{Digest, Effect, Size, Span, ToolName};
use host_harness::Config;
use host_sandbox::Slot;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct PluginReport {
    pub name: String,
    pub version: Option<String>,
    pub description: String,
    pub standing: &'static str,
    /// `None` for a built-in plugin.
    pub manifest: Option<PathBuf>,
    pub sha256: Option<Digest>,
    /// The name under `[signers]` of the key that signed it.
    pub signer: Option<String>,
    pub resource_files: usize,
    pub needs: Vec<Slot>,
    /// Its settings, and what it reaches through other plugins.
    pub also_given: Vec<String>,
    /// What doctor found of its servers and databases.
    pub checks: Vec<String>,
    pub tools: Vec<ToolReport>,
    pub memory: Size,
    pub timeout: Span,
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolReport {
    pub name: ToolName,
    /// What it could do with every need granted.
    pub effect: Effect,
    pub description: String,
}

impl PluginReport {
    pub fn new(entry: &Entry, config: &Config) -> Self {
        let slots = entry.capabilities.slots();
        let key = entry.pinned.as_ref().and_then(|pinned| pinned.signer.as_ref());
        let manifest = entry.manifest.as_ref();
        let tools = entry.tools.iter().map(|tool| ToolReport {
            name: tool.spec.name.clone(),
            effect: tool.declared_effect,
            description: tool.spec.description.clone(),
        });
        Self {
            name: entry.name.clone(),
            version: manifest.map(|manifest| manifest.version.to_string()),
            description: manifest.map(|manifest| manifest.description.clone()).unwrap_or_default(),
            standing: entry.standing.label(),
            manifest: entry.path.clone(),
            sha256: manifest.map(|manifest| manifest.sha256),
            signer: key.map(|key| {
                config.signing_policy().name_of(key).map_or_else(|| key.to_string(), str::to_owned)
            }),
            resource_files: entry.resource_files,
            needs: slots.to_vec(),
            also_given: entry
                .reach
                .iter()
                .skip(slots.iter().filter(|slot| slot.grant.is_some()).count())
                .cloned()
                .collect(),
            checks: Vec::new(),
            tools: tools.collect(),
            memory: entry.limits.memory,
            timeout: entry.limits.timeout,
        }
    }
}
