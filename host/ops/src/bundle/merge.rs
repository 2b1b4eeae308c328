//! Joins a bundle's config to a site's own.
//!
//! The bundle brings agents and graphs, and a first offer of whatever the site has not decided. What the site
//! has decided stays, and so does what it has taken away: a bundle never brings back a revoked
//! grant, a dropped signer or an `auto_approve`, and never widens an `allow`.

use host_catalog::archive::inner_name;
use host_core::{Fault, Source};
use host_harness::THE_SITES_OWN;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::drafting::document;

/// The site's config, with its comments, after the bundle's. `is_known` says which plugins the site has had.
pub(super) fn merge(
    site: &Source,
    bundled: &Source,
    is_known: impl Fn(&str) -> bool,
) -> Result<String, Fault> {
    let (mut merged, bundled) = (document(site)?, document(bundled)?);
    for kind in ["models", "tools"] {
        for (name, settings) in entries(&bundled, kind) {
            section(&mut merged, kind).entry(name).or_insert_with(|| detached(settings));
        }
    }
    for (name, grants) in entries(&bundled, "grants").filter(|(name, _)| !is_known(name)) {
        section(&mut merged, "grants").entry(name).or_insert_with(|| detached(grants));
    }
    let runnable = ["agents", "graphs"]
        .into_iter()
        .flat_map(|kind| entries(&bundled, kind).map(move |entry| (kind, entry)));
    for (kind, (name, agent)) in runnable {
        let (agents, mut agent) = (section(&mut merged, kind), detached(agent));
        if let Some(agent) = agent.as_table_like_mut() {
            // A new agent comes with the limits on who may use it, but with no call approved.
            let is_new = !agents.contains_key(name);
            for key in THE_SITES_OWN.into_iter().filter(|key| !(is_new && *key == "allow")) {
                agent.remove(key);
                agents
                    .get(name)
                    .and_then(|own| own.get(key))
                    .map(|own| agent.insert(key, own.clone()));
            }
        }
        if agents.get(name).is_none_or(|own| meaning(own) != meaning(&agent)) {
            agents.insert(name, agent);
        }
    }
    Ok(merged.to_string())
}

/// The bundle's config for a site that has none, without paths that mean something only where it was made.
pub(super) fn first(bundled: &Source) -> Result<String, Fault> {
    let mut config = document(bundled)?;
    for key in ["plugin_dir", "state_dir"] {
        if config
            .get(key)
            .and_then(Item::as_str)
            .is_some_and(|path| path.starts_with('~') || inner_name(path.as_ref()).is_none())
        {
            config.remove(key);
        }
    }
    Ok(config.to_string())
}

/// The slots that the bundle grants and the merged config does not, and each `allow` that they differ on.
pub(super) fn withheld(merged: &Source, bundled: &Source) -> String {
    let mut toml = String::new();
    for (plugin, kinds) in grants(bundled) {
        let mut lines = String::new();
        for (kind, slots) in table(&kinds) {
            let lacking = table(&slots)
                .into_iter()
                .filter(|(slot, _)| !merged.sets(&["grants", &plugin, &kind, slot]));
            lines.extend(lacking.map(|(slot, grant)| format!("{kind}.{slot} = {grant}\n")));
        }
        toml.extend((!lines.is_empty()).then(|| format!("[grants.{plugin}]\n{lines}")));
    }
    for kind in ["agents", "graphs"] {
        let own = part(merged, kind);
        for (name, offered) in part(bundled, kind) {
            let kept = own.get(&name).and_then(|own| own.get("allow"));
            let other = offered.get("allow").filter(|allow| Some(*allow) != kept);
            toml.extend(other.map(|allow| {
                format!("[{kind}.{}]\nallow = {allow}\n", toml_edit::Key::new(&name))
            }));
        }
    }
    toml
}

/// A config's grants, by plugin.
pub(super) fn grants(config: &Source) -> toml::Table {
    part(config, "grants")
}

fn part(config: &Source, key: &str) -> toml::Table {
    let config = config.text().parse::<toml::Table>().unwrap_or_default();
    config.get(key).map(table).unwrap_or_default()
}

fn table(value: &toml::Value) -> toml::Table {
    value.as_table().cloned().unwrap_or_default()
}

fn entries<'a>(document: &'a DocumentMut, key: &str) -> impl Iterator<Item = (&'a str, &'a Item)> {
    document.get(key).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter)
}

/// The table at `key`, made if need be, in a form that can hold other tables.
fn section<'a>(document: &'a mut DocumentMut, key: &str) -> &'a mut Table {
    let item = &mut document[key];
    let mut table = std::mem::take(item).into_table().unwrap_or_default();
    table.set_implicit(true);
    *item = Item::Table(table);
    match item {
        Item::Table(table) => table,
        _ => unreachable!("it was just made a table"),
    }
}

/// A copy that has forgotten its place in the other file, and so goes after its siblings in this one.
fn detached(item: &Item) -> Item {
    let Some(table) = item.as_table() else {
        return item.clone();
    };
    let mut copy: Table = table.iter().map(|(key, item)| (key, detached(item))).collect();
    copy.set_dotted(table.is_dotted());
    copy.set_implicit(table.is_implicit());
    Item::Table(copy)
}

fn meaning(item: &Item) -> Option<toml::Table> {
    DocumentMut::from(detached(item).into_table().ok()?).to_string().parse().ok()
}
