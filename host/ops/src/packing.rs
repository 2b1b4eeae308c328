//! An author's way from a plugin's folder to one signed file.

use std::path::{Path, PathBuf};

use host_catalog::archive::Archive;
use host_catalog::signature::SecretKey;
use host_catalog::{MANIFEST_FILE, Package};
use host_core::{Fault, Faults, Source};

/// Reads a plugin's folder, its manifest, its package or a bare component, as the files of a package.
pub fn read(source: &Path) -> Result<Archive, Faults> {
    let manifest = match source.extension() {
        _ if source.is_dir() => source.join(MANIFEST_FILE),
        Some(extension) if extension.eq_ignore_ascii_case("toml") => source.to_owned(),
        Some(extension) if extension.eq_ignore_ascii_case("wasm") => {
            return Ok(crate::drafting::draft(source)?);
        }
        _ => return Ok(Archive::read("the package", source)?),
    };
    let package = Package::read(&manifest)?;
    Ok(Archive { signature: package.signature()?, ..package.archive()? })
}

/// The manifest inside the package that was read from `source`.
pub(crate) fn manifest(archive: &Archive, source: &Path) -> Result<host_catalog::Manifest, Faults> {
    let missing = || {
        Fault::new(
            format!("{} holds no {MANIFEST_FILE}", source.display()),
            "name a plugin's package or folder",
        )
    };
    Source::decode(
        &source.join(MANIFEST_FILE),
        archive.files.get(MANIFEST_FILE).ok_or_else(missing)?,
    )?
    .parse()
    .strict()
}

/// Writes a package, by default `NAME-VERSION.tar` in the working directory.
pub fn pack(source: &Path, output: Option<PathBuf>) -> Result<PathBuf, Faults> {
    let mut archive = read(source)?;
    let manifest = manifest(&archive, source)?;
    let output =
        output.unwrap_or_else(|| format!("{}-{}.tar", manifest.name, manifest.version).into());
    // A signature covers the files alone, so it outlives packing the same ones again.
    let packed = Archive::read("the package", &output).ok();
    archive.signature =
        packed.filter(|packed| packed.files == archive.files).and_then(|packed| packed.signature);
    archive.write(&output)?;
    Ok(output)
}

/// Puts a signature into a package, in place of any that it has.
pub fn sign(package: &Path, key: &Path) -> Result<(), Faults> {
    let mut archive = Archive::read("the package", package)?;
    let manifest = manifest(&archive, package)?;
    archive.signature = Some(
        SecretKey::read(key)?
            .sign(&archive.sums(), &format!("plugin {} {}", manifest.name, manifest.version)),
    );
    Ok(archive.write(package)?)
}
