//! A plugin as doctor and `plugin trust` show it.

use std::path::PathBuf;

use host_catalog::Entry;
use host_core::{Digest, Effect, Size, Span, ToolName};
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
    pub needs: Vec<Slot>,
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

impl From<&Entry> for PluginReport {
    fn from(entry: &Entry) -> Self {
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
            needs: entry.capabilities.slots().to_vec(),
            tools: tools.collect(),
            memory: entry.limits.memory,
            timeout: entry.limits.timeout,
        }
    }
}
