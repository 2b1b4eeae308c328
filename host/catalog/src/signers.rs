//! Signatures decide what may be pinned.

use std::collections::BTreeMap;

use host_core::{Fault, PluginName, text};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::Package;
use crate::signature::PublicKey;

/// The config's `[signers.NAME]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signer {
    pub key: PublicKey,
    /// The plugins that it may sign, where `*` stands for any text.
    #[serde(default)]
    pub plugins: Vec<String>,
    #[serde(default)]
    pub bundles: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SigningPolicy {
    pub signers: BTreeMap<String, Signer>,
    pub require_signature: bool,
}

impl SigningPolicy {
    /// The key that signed the package, if one that may has. An error means that it may not be pinned.
    pub fn judge(&self, package: &Package) -> Result<Option<PublicKey>, Fault> {
        let name = &package.manifest.name;
        let allowed: Vec<_> = self.allowed(name).collect();
        let Some(signature) = package.signature()?.filter(|_| !allowed.is_empty()) else {
            return self
                .admit(name, None)
                .map(|()| None)
                .map_err(|fault| fault.in_file(package.source.path()));
        };
        let sums = package.archive()?.sums();
        let signer = allowed.iter().find(|(_, signer)| signer.key.verifies(&sums, &signature));
        signer.map(|(_, signer)| Some(signer.key.clone())).ok_or_else(|| {
            let message = format!("the signature of `{name}` is not that of {}", text::list(allowed.iter().map(|(name, _)| name)));
            Fault::new(message, "it was changed after signing, or signed with another key: get it again from its author")
                .in_file(package.source.path())
        })
    }

    /// Whether a plugin that `key` signed, or that nobody did, may run.
    pub(crate) fn admit(&self, name: &PluginName, key: Option<&PublicKey>) -> Result<(), Fault> {
        if !self.require_signature || self.allowed(name).any(|(_, signer)| Some(&signer.key) == key)
        {
            return Ok(());
        }
        let fix = format!(
            "add a signed package, with its author's key in the config:\n[signers.AUTHOR]\nkey = \"RW…\"\nplugins = [\"{name}\"]"
        );
        Err(Fault::new(
            format!(
                "`require_signature` is set, and `{name}` is not signed by a key that the config allows for it"
            ),
            fix,
        ))
    }

    pub fn name_of(&self, key: &PublicKey) -> Option<&str> {
        self.signers.iter().find(|(_, signer)| signer.key == *key).map(|(name, _)| name.as_str())
    }

    fn allowed(&self, plugin: &PluginName) -> impl Iterator<Item = (&String, &Signer)> {
        let covers = |pattern: &String| WildMatch::new(pattern).matches(plugin.as_str());
        self.signers.iter().filter(move |(_, signer)| signer.plugins.iter().any(covers))
    }
}
