use std::collections::BTreeMap;
use std::path::PathBuf;

use host_core::{Digest, Effect, PluginName};
use host_sandbox::{LimitSettings, Needs};
use schemars::JsonSchema;
use semver::Version;
use serde::Deserialize;

/// What a plugin says of itself.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: PluginName,
    #[schemars(with = "String")]
    pub version: Version,
    #[serde(default)]
    pub description: String,
    /// Relative to the manifest.
    pub component: PathBuf,
    pub sha256: Digest,
    /// Files and folders beside the manifest, which the plugin sees under `/resources`.
    #[serde(default)]
    pub resources: Vec<PathBuf>,
    #[serde(default)]
    pub needs: Needs,
    #[serde(default)]
    pub limits: LimitSettings,
    /// What a component with its own WIT cannot say, by function name.
    #[serde(default)]
    pub tools: BTreeMap<String, ToolNotes>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolNotes {
    pub description: Option<String>,
    pub effect: Option<Effect>,
    /// A description for each parameter.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}
