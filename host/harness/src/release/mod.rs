//! A release: all that shapes behaviour, fixed at one moment. What may be reached stays the site's to say.

mod canary;
mod overlay;
mod rollout;
mod routing;
mod shelf;

use std::collections::BTreeMap;

use host_catalog::Pinned;
use host_core::{Digest, Json, PluginName, ReleaseName, StoreError, ToolName, UserName};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::canary::{Completion, Trial};
pub use self::overlay::THE_SITES_OWN;
pub use self::rollout::{Canary, Rollout};
pub use self::shelf::Releases;
use crate::config::serving::Share;

const FORMAT_VERSION: u32 = 1;

/// The config's `[releases]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReleaseSettings {
    /// The files of cases that each release is scored on.
    pub evals: Vec<std::path::PathBuf>,
    pub min_completion: Share,
}

impl Default for ReleaseSettings {
    fn default() -> Self {
        Self { evals: Vec::new(), min_completion: Share(0.9) }
    }
}

/// A set-up's behaviour, fixed under a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    version: u32,
    pub name: ReleaseName,
    pub created: Timestamp,
    pub by: UserName,
    pub content: Content,
    /// Its scores, in the form of whoever ran the evals.
    pub evals: Json,
}

/// The settings and files that a release fixes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// The TOML of [`crate::Config::behaviour`].
    pub settings: String,
    /// Each graph's text, by its path from the config's folder.
    pub graphs: BTreeMap<String, String>,
    /// The files under [`Self::PLUGINS`] and [`Self::SKILLS`], which the store keeps by digest.
    pub files: BTreeMap<String, Digest>,
    pub plugins: BTreeMap<PluginName, Pinned>,
    /// Each tool's description, effect and schemas.
    pub tools: BTreeMap<ToolName, Value>,
}

impl Content {
    pub const PLUGINS: &str = "plugins";
    pub const SKILLS: &str = "skills";
}

impl Release {
    /// With no scores yet.
    pub fn new(name: ReleaseName, by: UserName, content: Content) -> Self {
        Self {
            version: FORMAT_VERSION,
            name,
            created: Timestamp::now(),
            by,
            content,
            evals: Json::null(),
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let unreadable = |error| StoreError::backend("read a release", error);
        match serde_json::from_slice(bytes).map_err(unreadable)? {
            Versioned { version: ..=FORMAT_VERSION } => {
                serde_json::from_slice(bytes).map_err(unreadable)
            }
            Versioned { version } => Err(StoreError::TooNew {
                what: "a release".to_owned(),
                found: version,
                known: FORMAT_VERSION,
            }),
        }
    }
}
