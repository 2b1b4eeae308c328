//! Lists of tool names, in which `*` stands for any text.

use host_catalog::{Catalog, Standing, Tool};
use host_core::{Fault, Faults, HOST, ToolName, text};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::Error;

/// Tools by name, where `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Selection(std::sync::Arc<[WildMatch]>);

/// Why a pattern gives no tool, or not all that it should.
pub enum Shortfall {
    /// A plugin that it names did not load.
    Broken(Faults),
    /// It names only a built-in plugin that is granted nothing.
    Off(Fault),
    Unknown(Fault),
}

impl From<Vec<String>> for Selection {
    fn from(patterns: Vec<String>) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(pattern)).collect())
    }
}

impl Selection {
    pub fn one(pattern: &str) -> Self {
        Self([WildMatch::new(pattern)].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, tool: &ToolName) -> bool {
        self.0.iter().any(|pattern| pattern.matches(tool.as_str()))
    }

    /// Whether a tool of this plugin could be selected, which decides if the plugin is loaded.
    pub fn reaches(&self, plugin: &str) -> bool {
        self.0.iter().any(|pattern| reaches(pattern, plugin))
    }

    /// Every pattern must give at least one, and none may be broken.
    pub(crate) fn tools(&self, catalog: Catalog) -> Result<Vec<Tool>, Error> {
        let (mut broken, mut missing) = (Faults::default(), Faults::default());
        for shortfall in self.shortfalls(&catalog) {
            match shortfall {
                Shortfall::Broken(faults) => broken.extend(faults),
                Shortfall::Off(fault) | Shortfall::Unknown(fault) => missing.push(fault),
            }
        }
        let tools = catalog.tools().filter(|tool| self.contains(&tool.spec.name)).collect();
        // A missing directory or an unreadable lock file may be the true cause.
        match (broken.0.is_empty(), missing.0.is_empty()) {
            (true, true) => Ok(tools),
            (true, false) => Err(Error::Usage(missing.and(catalog.faults))),
            (false, _) => Err(Error::Plugin(broken.and(missing).and(catalog.faults))),
        }
    }

    /// What it asks for that the catalog cannot give.
    pub fn shortfalls(&self, catalog: &Catalog) -> Vec<Shortfall> {
        self.0.iter().filter_map(|pattern| shortfall(pattern, catalog)).collect()
    }
}

fn reaches(pattern: &WildMatch, plugin: &str) -> bool {
    let pattern = pattern.pattern();
    let fixed = pattern.split(['*', '?']).next().unwrap_or_default();
    match fixed.split_once('_') {
        Some((named, _)) => named == plugin,
        None => fixed.len() < pattern.len() && plugin.starts_with(fixed),
    }
}

fn shortfall(pattern: &WildMatch, catalog: &Catalog) -> Option<Shortfall> {
    let reached: Vec<_> =
        catalog.entries.iter().filter(|entry| reaches(pattern, &entry.name)).collect();
    let faults: Vec<_> = reached.iter().flat_map(|entry| entry.obstacles().cloned()).collect();
    if !faults.is_empty() {
        return Some(Shortfall::Broken(Faults(faults)));
    }
    let ready: Vec<_> = reached.iter().flat_map(|entry| entry.callable_tools()).collect();
    if ready.iter().any(|tool| pattern.matches(tool.spec.name.as_str())) {
        return None;
    }
    let might_match = |entry: &&&host_catalog::Entry| {
        entry.tools.is_empty()
            || entry.tools.iter().any(|tool| pattern.matches(tool.spec.name.as_str()))
    };
    if let Some(off) =
        reached.iter().filter(might_match).find(|entry| matches!(entry.standing, Standing::Off))
    {
        return Some(Shortfall::Off(off.how_to_turn_on()));
    }
    let typed = pattern.pattern();
    let known =
        catalog.entries.iter().flat_map(|entry| &entry.tools).map(|tool| tool.spec.name.as_str());
    let fix = match text::closest(&typed, known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => {
            format!("`{HOST} tools` lists the tools, and `{HOST} doctor` shows why one is missing")
        }
    };
    Some(Shortfall::Unknown(Fault::new(format!("there is no tool `{typed}`"), fix)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reaches_only_the_plugins_that_it_could_match() {
        let reached = |pattern| {
            ["files", "files-extra", "sql"].map(|plugin| Selection::one(pattern).reaches(plugin))
        };
        assert_eq!(reached("files_*"), [true, false, false]);
        assert_eq!(reached("files_read"), [true, false, false]);
        assert_eq!(reached("files*"), [true, true, false]);
        assert_eq!(reached("*_read"), [true, true, true]);
        assert_eq!(reached("files"), [false, false, false]);
    }
}
