//! Finds the manifests in a plugin directory, without reading them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use host_core::{Fault, Faults, PluginName, disk};

use crate::MANIFEST_FILE;
use crate::built_in::{BUILT_IN, BuiltIn};

#[derive(Clone)]
pub(crate) enum Origin {
    BuiltIn(&'static BuiltIn),
    Manifest(PathBuf),
    /// Looks meant as a plugin, and is not one.
    Misplaced(Fault),
}

/// Every plugin by the name that its file gives it, and what else is wrong with the directory.
pub(crate) fn scan(folder: &Path) -> (BTreeMap<String, Origin>, Faults) {
    let mut found: BTreeMap<_, _> =
        BUILT_IN.iter().map(|plugin| (plugin.name.to_owned(), Origin::BuiltIn(plugin))).collect();
    let mut faults = Faults::default();
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let listed =
        listed.map_err(|error| disk::unreachable_path("the plugin directory", folder, &error));
    let mut paths: Vec<PathBuf> = faults.keep(listed).unwrap_or_default();
    paths.sort();
    for path in paths {
        let Some((name, origin)) = recognise(&path) else {
            continue;
        };
        let clash = match found.get(&name) {
            None => {
                found.insert(name, origin);
                continue;
            }
            Some(Origin::BuiltIn(_)) => format!("`{name}` is the name of a built-in plugin"),
            Some(Origin::Manifest(_) | Origin::Misplaced(_)) => {
                format!("two plugins are named `{name}`")
            }
        };
        let fault = Fault::new(clash, "rename this one, or remove it").in_file(&path);
        match found.get_mut(&name) {
            Some(Origin::BuiltIn(_)) | None => faults.push(fault),
            Some(first) => *first = Origin::Misplaced(fault),
        }
    }
    (found, faults)
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|plugin| plugin.name == name)
}

/// The manifest of the installed plugin of that name.
pub fn locate(folder: &Path, name: &PluginName) -> Option<PathBuf> {
    [folder.join(name.as_str()).join(MANIFEST_FILE), folder.join(format!("{name}.toml"))]
        .into_iter()
        .find(|path| path.exists())
}

fn recognise(path: &Path) -> Option<(String, Origin)> {
    let text = |name: Option<&OsStr>| name.map(|name| name.to_string_lossy().into_owned());
    let file_name = text(path.file_name()).filter(|name| !name.starts_with('.'))?;
    let (name, manifest) = if path.is_dir() {
        (file_name, disk::other_case(&path.join(MANIFEST_FILE))?)
    } else {
        path.extension().filter(|extension| extension.eq_ignore_ascii_case("toml"))?;
        (text(path.file_stem())?, path.to_owned())
    };
    let name = name.to_lowercase();
    let expected = match path.is_dir() {
        true => path.with_file_name(&name).join(MANIFEST_FILE),
        false => path.with_file_name(format!("{name}.toml")),
    };
    if manifest == expected {
        return Some((name, Origin::Manifest(manifest)));
    }
    let fix = format!("rename it to {}", expected.display());
    let fault = Fault::new("the manifest's file name is in the wrong letter case", fix);
    Some((name, Origin::Misplaced(fault.in_file(&manifest))))
}
