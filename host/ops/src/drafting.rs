//! Writes the parts of a manifest that follow from a component and its WIT.

use std::collections::BTreeMap;
use std::path::Path;

use host_catalog::MANIFEST_FILE;
use host_catalog::archive::Archive;
use host_core::{Digest, Fault, Source};
use toml_edit::{DocumentMut, Item, Table};
use wit_parser::{Resolve, WorldItem};

const COMPONENT_FILE: &str = "plugin.wasm";

/// A package of a bare component, named after its file, that needs nothing.
pub(crate) fn draft(component: &Path) -> Result<Archive, Fault> {
    let bytes = host_catalog::read_component(component)?;
    let name = component
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let sha256 = Digest::of(&bytes);
    let manifest = format!(
        "name = \"{name}\"\nversion = \"0.1.0\"\ncomponent = \"{COMPONENT_FILE}\"\nsha256 = \"{sha256}\"\n"
    );
    Ok(Archive {
        files: [(MANIFEST_FILE.to_owned(), manifest.into()), (COMPONENT_FILE.to_owned(), bytes)]
            .into(),
        signature: None,
    })
}

/// The manifest with this digest, and with the doc comments of the WIT in `wit` as descriptions,
/// since a built component carries none.
pub fn fill_in(manifest: &Source, sha256: Digest, wit: Option<&Path>) -> Result<String, Fault> {
    let mut document = document(manifest)?;
    set(&mut document["sha256"], &sha256.to_string());
    for (function, description) in wit.map(doc_comments).transpose()?.unwrap_or_default() {
        let tools = document["tools"].or_insert(implicit_table());
        let key = Some(host_core::text::underscored(&function))
            .filter(|underscored| tools.get(underscored).is_some())
            .unwrap_or(function);
        set(&mut tools[&key].or_insert(implicit_table())["description"], &description);
    }
    Ok(document.to_string())
}

/// A file as TOML that can be edited with its comments and layout kept.
pub(crate) fn document(source: &Source) -> Result<DocumentMut, Fault> {
    source.text().parse().map_err(|error: toml_edit::TomlError| {
        Fault::new(error.message(), "correct the TOML").in_file(source.path())
    })
}

fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

/// Keeps the comment after the value.
fn set(item: &mut Item, text: &str) {
    let mut value = toml_edit::Value::from(text);
    *value.decor_mut() = item.as_value().map(|old| old.decor().clone()).unwrap_or_default();
    *item = Item::Value(value);
}

/// By the name that each exported function has as a tool.
fn doc_comments(wit: &Path) -> Result<BTreeMap<String, String>, Fault> {
    let mut resolve = Resolve::new();
    let (package, _) = resolve.push_path(wit).map_err(|error| {
        Fault::new(format!("cannot read the WIT: {error:#}"), "correct it").in_file(wit)
    })?;
    let mut functions = BTreeMap::new();
    for (key, item) in
        resolve.packages[package].worlds.values().flat_map(|&world| &resolve.worlds[world].exports)
    {
        let name = resolve.name_world_key(key);
        match item {
            WorldItem::Function(function) => functions.extend([((None, &function.name), function)]),
            WorldItem::Interface { id, .. }
                if !name.starts_with("wasi:") && !name.starts_with("agent-host:") =>
            {
                let interface = &resolve.interfaces[*id];
                let short = interface.name.clone().unwrap_or(name);
                functions.extend(
                    interface
                        .functions
                        .values()
                        .map(|function| ((Some(short.clone()), &function.name), function)),
                );
            }
            WorldItem::Interface { .. } | WorldItem::Type { .. } => {}
        }
    }
    let described = functions.iter().filter_map(|((interface, name), function)| {
        let is_shared = functions.keys().filter(|(_, other)| other == name).count() > 1;
        let name = interface
            .as_ref()
            .filter(|_| is_shared)
            .map_or_else(|| name.to_string(), |interface| format!("{interface}-{name}"));
        Some((name, host_core::text::one_line(function.docs.contents.as_ref()?)))
    });
    Ok(described.collect())
}
