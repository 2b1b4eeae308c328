//! An author's way from a plugin's folder to one signed file.

use std::path::{Path, PathBuf};

use host_catalog::archive::{Archive, Files, SIGNATURE_FILE};
use host_catalog::signature::SecretKey;
use host_catalog::{Lock, MANIFEST_FILE, Manifest, Package};
use host_core::{Fault, Faults, PluginName, Size, Source};
use host_harness::Config;

/// Of those that a bundle or a release carries.
pub(crate) const LARGEST_FILE: Size = Size::mebibytes(256);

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

/// A trusted plugin's manifest, and its files with any signature.
pub(crate) fn installed(
    config: &Config,
    lock: &Lock,
    name: &PluginName,
) -> Result<(Manifest, Files), Faults> {
    let missing = || {
        Fault::new(
            format!("the plugin `{name}` is pinned or granted something, and is not there"),
            "add it, or remove its pin and its grants",
        )
    };
    let package =
        Package::read(&host_catalog::locate(&config.plugin_dir(), name).ok_or_else(missing)?)?;
    lock.check(&package)?;
    let mut files = package.archive()?.files;
    files.extend(package.signature()?.map(|text| (SIGNATURE_FILE.to_owned(), text.into_bytes())));
    Ok((package.manifest, files))
}

/// What lies in a skill's own folder and is not hidden, as `.git` and `.env` are.
pub(crate) fn skill_files(config: &Config) -> Vec<PathBuf> {
    let skills = host_harness::Skills::scan(&config.skill_dir()).skills;
    let is_shown =
        |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walks = skills.iter().filter_map(|skill| skill.file.parent()).map(walkdir::WalkDir::new);
    let entries = walks.flat_map(|walk| walk.into_iter().filter_entry(is_shown).flatten());
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}
