//! Which settings belong to a release, and which stay the site's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host_core::{Fault, Faults, Source, disk};
use host_graph::Definition;
use host_models::ModelSettings;
use serde::Deserialize;
use toml::{Table, Value};

use super::{Content, Release};
use crate::agent::DEFAULT;
use crate::{AgentSettings, Audience, Config, GraphSettings, MemorySettings, Settings};

const OF_A_MODEL: [&str; 5] = ["model", "extra_body", "context_window", "tier", "fallback"];
const OF_MEMORY: [&str; 2] = ["budget", "notes_budget"];
/// The keys of an agent or a graph that no release and no bundle sets.
pub const THE_SITES_OWN: [&str; 2] = ["auto_approve", "allow"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Behaviour {
    models: BTreeMap<String, ModelSettings>,
    agents: BTreeMap<String, AgentSettings>,
    graphs: BTreeMap<String, GraphSettings>,
    indexes: BTreeMap<String, Described>,
    memory: MemorySettings,
}

#[derive(Deserialize)]
struct Described {
    description: Option<String>,
}

impl Config {
    /// The settings that a release fixes, as TOML.
    pub fn behaviour(&self) -> Result<String, Faults> {
        let mut config: Table = self.source.parse().strict()?;
        config
            .retain(|kind, _| ["models", "agents", "graphs", "indexes", "memory"].contains(&kind));
        for (kind, entries) in
            config.iter_mut().filter_map(|(kind, entries)| Some((kind, entries.as_table_mut()?)))
        {
            entries.retain(|key, _| kind != "memory" || OF_MEMORY.contains(&key));
            for entry in entries.iter_mut().filter_map(|(_, entry)| Value::as_table_mut(entry)) {
                entry.retain(|key, _| match kind.as_str() {
                    "models" => OF_A_MODEL.contains(&key),
                    "indexes" => key == "description",
                    _ => !THE_SITES_OWN.contains(&key),
                });
            }
        }
        Ok(config.to_string())
    }

    /// The graph at this path: the release's, if it has one there.
    pub fn graph(&self, file: &Path) -> Result<Definition, Faults> {
        Definition::parse(self.graph_source(file)?)
    }

    fn graph_source(&self, file: &Path) -> Result<Source, Fault> {
        self.released_graph(file)
            .map_or_else(|| Source::read("the graph", file), |text| Ok(Source::new(file, text)))
    }

    pub(crate) fn has_graph(&self, file: &Path) -> bool {
        self.released_graph(file).is_some() || file.is_file()
    }

    /// Every graph that the config names, and those that they call.
    pub fn all_graphs(&self) -> Result<BTreeMap<PathBuf, Definition>, Faults> {
        self.find_graph_files()
            .into_iter()
            .map(|file| self.graph(&file).map(|graph| (file, graph)))
            .collect()
    }

    pub(crate) fn find_graph_files(&self) -> BTreeSet<PathBuf> {
        let (mut pending, mut found): (Vec<_>, _) =
            (self.graphs().map(|(_, file, _)| file).collect(), BTreeSet::new());
        while let Some(file) = pending.pop() {
            if found.insert(file.clone()) {
                pending
                    .extend(self.graph_source(&file).iter().flat_map(Definition::files_called_in));
            }
        }
        found
    }

    fn released_graph(&self, file: &Path) -> Option<&String> {
        let mut graphs = self.release.as_ref()?.content.graphs.iter();
        graphs
            .find(|(name, _)| disk::resolve(&self.source.resolve(name.as_ref())) == file)
            .map(|(_, text)| text)
    }

    /// This config with the release's behaviour. `folder` holds the release's files.
    pub(super) fn on(&self, release: Arc<Release>, folder: &Path) -> Result<Self, Faults> {
        let source = Source::new(format!("(release {})", release.name), &release.content.settings);
        let Behaviour { models, mut agents, mut graphs, indexes, memory } =
            source.parse().strict()?;
        let site = &self.settings;
        let has_default = agents.is_empty() || agents.contains_key(DEFAULT);
        agents.entry(DEFAULT.to_owned()).or_default();
        // What the site no longer lists, it no longer lets anybody use.
        let nobody = || Some(Audience::default());
        for (name, agent) in &mut agents {
            let implied = (name == DEFAULT && site.agents.is_empty()).then(AgentSettings::default);
            let own = site.agents.get(name).cloned().or(implied);
            agent.allow = own
                .as_ref()
                .filter(|_| name != DEFAULT || has_default)
                .map_or_else(nobody, |own| own.allow.clone());
            agent.auto_approve = own.unwrap_or_default().auto_approve;
        }
        for (name, graph) in &mut graphs {
            let own = site.graphs.get(name);
            graph.allow = own.map_or_else(nobody, |own| own.allow.clone());
            graph.auto_approve = own.cloned().unwrap_or_default().auto_approve;
        }
        let with_description = |(name, Described { description })| {
            let own = site.indexes.get(&name)?.clone();
            Some((name, crate::IndexSettings { description, ..own }))
        };
        let is_there = |plugin| {
            host_catalog::is_built_in(host_core::PluginName::as_str(plugin))
                || release.content.plugins.contains_key(plugin)
        };
        let grants = site
            .grants
            .iter()
            .filter(|(plugin, _)| is_there(plugin))
            .map(|(plugin, grants)| (plugin.clone(), grants.clone()));
        let settings = Settings {
            plugin_dir: Some(folder.join(Content::PLUGINS)),
            skill_dir: Some(folder.join(Content::SKILLS)),
            models: models
                .into_iter()
                .map(|(name, model)| self.served(&release, name, model))
                .collect::<Result<_, _>>()?,
            indexes: indexes.into_iter().filter_map(with_description).collect(),
            memory: MemorySettings { lifetime: site.memory.lifetime, ..memory },
            grants: Arc::new(grants.collect()),
            agents,
            graphs,
            ..site.clone()
        };
        Ok(Self { release: Some(release), ..self.with_settings(settings) })
    }

    /// The release's model, at the site's server of that name.
    fn served(
        &self,
        release: &Release,
        name: String,
        released: ModelSettings,
    ) -> Result<(String, ModelSettings), Fault> {
        let own = self.settings.models.get(&name).ok_or_else(|| {
            let message = format!(
                "release {} has the model `{name}`, and the config has no server for it",
                release.name
            );
            Fault::new(message, format!("add [models.{name}]")).in_file(self.source.path())
        })?;
        let ModelSettings { model, extra_body, context_window, tier, fallback, .. } = released;
        Ok((
            name,
            ModelSettings { model, extra_body, context_window, tier, fallback, ..own.clone() },
        ))
    }
}
