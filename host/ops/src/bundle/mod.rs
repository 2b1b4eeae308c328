//! A whole set-up in one signed file, to carry across an air gap.

mod create;
mod install;
mod merge;
mod releases;

use std::path::Path;

use host_catalog::archive::Archive;
use host_catalog::signature::PublicKey;
use host_core::{Fault, Faults, HOST, Source};
use serde::{Deserialize, Serialize};

pub use self::create::create;
pub use self::install::Installation;

const FORMAT_VERSION: u32 = 2;

// A bundle holds these, a folder for each plugin under `plugins/`, releases under `releases/`, and other files under `files/`.
const INDEX_FILE: &str = "bundle.toml";
use host_harness::LOCK_FILE;

/// What a bundle says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    version: u32,
    /// Each with its version.
    pub plugins: Vec<String>,
    /// What the other side must have, because no bundle carries it.
    pub supply: Vec<String>,
    /// The files that are granted programs.
    programs: Vec<String>,
    /// The files of graphs and skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    texts: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<host_core::ReleaseName>,
}

/// A bundle that is whole, and that a key named by the operator signed.
pub struct Verified {
    pub index: Index,
    archive: Archive,
}

impl Verified {
    /// Needs no network.
    pub fn read(path: &Path, keys: &[PublicKey]) -> Result<Self, Faults> {
        let refuse =
            |message: &str, fix: &str| Faults::from(Fault::new(message, fix).in_file(path));
        let archive = Archive::read("the bundle", path)?;
        let signature = archive.signature.as_ref().ok_or_else(|| {
            refuse("the bundle is not signed", &format!("make it with `{HOST} bundle create`"))
        })?;
        if keys.is_empty() {
            return Err(refuse(
                "no key is named that may sign bundles",
                "pass --key FILE.pub, or set `bundles = true` under [signers.NAME]",
            ));
        }
        let sums = archive.sums();
        if !keys.iter().any(|key| key.verifies(&sums, signature)) {
            return Err(refuse(
                "the bundle's signature is not that of the key named",
                "it was changed, or signed with another key: get it again",
            ));
        }
        let index = source(&archive, INDEX_FILE)?;
        index.require_version("the bundle", FORMAT_VERSION)?;
        Ok(Self { index: index.parse().strict()?, archive })
    }
}

fn source(archive: &Archive, name: &str) -> Result<Source, Fault> {
    let missing = || {
        Fault::new(
            format!("the file holds no {name}, so it is no bundle"),
            format!("add a plugin's package with `{HOST} plugin add`"),
        )
    };
    Source::decode(&Path::new("(bundle)").join(name), archive.files.get(name).ok_or_else(missing)?)
}
