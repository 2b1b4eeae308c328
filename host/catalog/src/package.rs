//! A plugin's files, read once, so that the bytes hashed are the bytes used.

use std::borrow::Cow;
use std::path::Path;

use host_core::{Digest, Fault, Faults, Size, Source, disk};
use serde_json::json;

use crate::archive::{Archive, Files, SIGNATURE_FILE, SUMS_FILE, inner_name};
use crate::built_in::BuiltIn;
use crate::{Manifest, resources};

/// The manifest's name in a plugin's own folder, and in a package.
pub const MANIFEST_FILE: &str = "plugin.toml";

const LARGEST_COMPONENT: Size = Size::mebibytes(256);

/// A manifest and the component that it names, whose hash has been checked.
pub struct Package {
    pub source: Source,
    pub manifest: Manifest,
    pub component: Cow<'static, [u8]>,
    pub resources: Files,
    /// Covers the component, the resources and the parsed manifest: all that an operator trusts.
    pub pin: Digest,
}

impl Package {
    pub fn read(manifest: &Path) -> Result<Self, Faults> {
        Ok(Declared::read(manifest)?.verify()?)
    }

    /// Its files as a package holds them, with no signature.
    pub fn archive(&self) -> Result<Archive, Fault> {
        let component = inner_name(&self.manifest.component).ok_or_else(|| {
            Fault::new(
                "the component is not inside the plugin's folder, so no package can hold it",
                "copy it there, and correct `component`",
            )
            .at(self.source.place(&["component"]))
        })?;
        let mut files = self.resources.clone();
        files.extend([
            (component, self.component.to_vec()),
            (MANIFEST_FILE.to_owned(), self.source.text().into()),
        ]);
        if [SUMS_FILE, SIGNATURE_FILE].iter().any(|name| files.contains_key(*name)) {
            return Err(Fault::new(
                format!("a package keeps the name {SUMS_FILE} for itself"),
                "rename the file",
            )
            .in_file(self.source.path()));
        }
        Ok(Archive { files, signature: None })
    }

    /// The signature in its folder, unchecked.
    pub fn signature(&self) -> Result<Option<String>, Fault> {
        let path = self.source.folder().join(SIGNATURE_FILE);
        let is_there = self.source.path().ends_with(MANIFEST_FILE) && path.exists();
        is_there.then(|| Ok(Source::read("the signature", &path)?.text().to_owned())).transpose()
    }
}

pub fn read_component(path: &Path) -> Result<Vec<u8>, Fault> {
    disk::read("the component", path, LARGEST_COMPONENT)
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
            None => read_component(&path)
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
        let resources = resources::read(source.folder(), &manifest.resources)
            .map_err(|fault| fault.at(source.place(&["resources"])))?;
        Ok(Package {
            pin: pin(&source, found, &resources)?,
            source,
            manifest,
            component,
            resources,
        })
    }
}

/// Taken over the TOML's values and not over [`Manifest`], so that a pin outlives changes to that
/// type, and to the file's comments, order and line ends.
fn pin(source: &Source, component: Digest, resources: &Files) -> Result<Digest, Fault> {
    let mut manifest: serde_json::Value = toml::from_str(source.text())
        .map_err(|error| Fault::new(error.message(), "correct the TOML").in_file(source.path()))?;
    manifest["sha256"] = json!(component);
    let resources: serde_json::Map<_, _> =
        resources.iter().map(|(name, bytes)| (name.clone(), json!(Digest::of(bytes)))).collect();
    Ok(Digest::of_json(json!({"manifest": manifest, "resources": resources})))
}
