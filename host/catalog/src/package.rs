//! A plugin's files, read once, so that the bytes hashed are the bytes used.

use std::borrow::Cow;
use std::path::Path;

use host_core::{Digest, Fault, Faults, Size, Source, disk};
use serde_json::json;

use crate::Manifest;
use crate::built_in::BuiltIn;

const LARGEST_COMPONENT: Size = Size::mebibytes(256);

/// A manifest and the component that it names, whose hash has been checked.
pub struct Package {
    pub source: Source,
    pub manifest: Manifest,
    pub component: Cow<'static, [u8]>,
    /// Covers the component and the parsed manifest: all that an operator trusts.
    pub pin: Digest,
}

/// A manifest whose component has not been read.
pub(crate) struct Declared {
    pub(crate) source: Source,
    pub(crate) manifest: Manifest,
    built_in: Option<&'static BuiltIn>,
}

impl Declared {
    pub(crate) fn read(path: &Path) -> Result<Self, Faults> {
        Self::parse(Source::read("the manifest", path)?, None)
    }

    pub(crate) fn built_in(plugin: &'static BuiltIn) -> Result<Self, Faults> {
        Self::parse(
            Source::new(format!("(built in)/{}.toml", plugin.name), plugin.manifest),
            Some(plugin),
        )
    }

    fn parse(source: Source, built_in: Option<&'static BuiltIn>) -> Result<Self, Faults> {
        Ok(Self { manifest: source.parse().strict()?, source, built_in })
    }

    pub(crate) fn verify(self) -> Result<Package, Fault> {
        let Self { source, manifest, built_in } = self;
        let path = source.resolve(&manifest.component);
        let component = match built_in {
            Some(plugin) => Cow::Borrowed(plugin.component),
            None => disk::read("the component", &path, LARGEST_COMPONENT)
                .map_err(|fault| fault.at(source.place(&["component"])))?
                .into(),
        };
        let (expected, found) = (manifest.sha256, Digest::of(&component));
        if found != expected {
            return Err(Fault::new(
                format!("{} has sha256 {found}, and its manifest expects {expected}", path.display()),
                "copy the plugin again from its source; if you rebuilt it, update `sha256` and trust it again",
            )
            .at(source.place(&["sha256"])));
        }
        Ok(Package { pin: pin(&source, found)?, source, manifest, component })
    }
}

/// Taken over the TOML's values and not over [`Manifest`], so that a pin outlives changes to that
/// type, and to the file's comments, order and line ends.
fn pin(source: &Source, component: Digest) -> Result<Digest, Fault> {
    let mut manifest: serde_json::Value = toml::from_str(source.text())
        .map_err(|error| Fault::new(error.message(), "correct the TOML").in_file(source.path()))?;
    manifest["sha256"] = json!(component);
    Ok(Digest::of_json(json!({"manifest": manifest})))
}
