//! A graph's file, joined with the tools, models, agents and graphs that its nodes name.

mod check;
mod tool_worker;

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host_catalog::{Purpose, Tool};
use host_core::{Effect, Fault, Faults, Span, Subject, Worker, Workspace, disk, text};
use host_graph::{Definition, Graph, Job, Prompt};
use host_sandbox::Protected;
use schemars::JsonSchema;
use serde::Deserialize;

use self::tool_worker::ToolWorker;
use crate::program::{Body, Prepared, Program, Setting};
use crate::{AgentSettings, Config, Error, Harness, Selection};

/// The config's `[graphs.NAME]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GraphSettings {
    /// Default: `graphs/NAME.toml`.
    pub file: Option<PathBuf>,
    /// With none, everyone who has a token.
    pub allow: Option<crate::Audience>,
    pub auto_approve: Selection,
    pub max_tokens: Option<NonZeroU64>,
    pub max_time: Option<Span>,
}

impl Config {
    /// Each graph that the config names, with its file.
    pub fn graphs(&self) -> impl Iterator<Item = (&String, PathBuf, &GraphSettings)> {
        self.settings.graphs.iter().map(|(name, settings)| {
            let file =
                settings.file.clone().unwrap_or_else(|| format!("graphs/{name}.toml").into());
            (name, disk::resolve(&self.source.resolve(&file)), settings)
        })
    }

    /// The file of the config's `[graphs.NAME]`.
    pub fn graph_named(&self, name: &str) -> Result<PathBuf, Fault> {
        let found = self.graphs().find(|(known, ..)| *known == name).map(|(_, file, _)| file);
        found.ok_or_else(|| {
            let advice = text::suggest(name, self.settings.graphs.keys().map(String::as_str));
            Fault::new(
                format!("there is no graph `{name}`"),
                format!("add [graphs.{name}]: {advice}"),
            )
        })
    }

    /// The file of the graph that the config has under this name, or else the file at this path.
    pub fn graph_file(&self, named: &Path) -> Result<PathBuf, Fault> {
        self.graph_named(&named.to_string_lossy())
            .or_else(|_| Ok(disk::resolve(&disk::absolute(named)?)))
    }
}

impl Harness {
    pub(crate) async fn build_graph(
        &self,
        file: &Path,
        setting: &Setting<'_>,
    ) -> Result<Program, Error> {
        let definition = Arc::new(self.config.graph(file)?);
        // Settings go by the file's place and not its name, which a stranger's graph could share.
        let settings = self
            .config
            .graphs()
            .find(|(_, known, _)| known == file)
            .map(|(.., settings)| settings.clone())
            .unwrap_or_default();
        let tools = self.tools_of(&definition, setting.workspace).await?;
        let gate =
            Arc::new(self.gate(tools.clone(), settings.auto_approve, setting.workspace).await?);
        let mut effect = tools.iter().map(|tool| tool.spec.effect).max().unwrap_or(Effect::Read);
        let mut prepared = Prepared { tools: tools.len(), warnings: Faults::default() };
        let (mut workers, mut equipment) = (HashMap::<_, Arc<dyn Worker>>::new(), gate.equipment());
        for node in definition.nodes() {
            let inner = match &node.job {
                Job::Agent(name) => Subject::Agent(name.clone()),
                Job::Graph(file) => Subject::Graph(file.clone()),
                Job::Tool(name) if let Some(index) = self.index_of(name) => {
                    workers.insert(
                        node.name.clone(),
                        Arc::new(ToolWorker::searching(
                            self.search_tool(index).await?,
                            self.no_tools().await?,
                        )),
                    );
                    continue;
                }
                Job::Tool(name) => {
                    let tool = tools.iter().find(|tool| tool.spec.name == *name);
                    workers.extend(tool.map(|tool| {
                        (node.name.clone(), Arc::new(ToolWorker::new(tool, Arc::clone(&gate))) as _)
                    }));
                    continue;
                }
                Job::Prompt(prompt) => {
                    workers.insert(node.name.clone(), self.prompt_worker(prompt).await?);
                    continue;
                }
                Job::Question(_) | Job::Expression => continue,
            };
            let program = self.program(&inner, setting).await?;
            effect = effect.max(program.effect);
            equipment.extend(program.equipment.iter().cloned());
            prepared.warnings.extend(program.prepared.warnings.clone());
            workers.insert(node.name.clone(), program);
        }
        let body = Body::Graph(Graph::new(definition, workers, Some(self.store().await?.clone())));
        Ok(Program {
            brake: self.brake_on(&Subject::Graph(file.to_owned())).await?,
            body,
            max_tokens: settings.max_tokens,
            max_time: settings.max_time,
            effect,
            prepared,
            equipment,
        })
    }

    /// Checks the graph, and loads the tools that it calls. No tool at all may be able to change it.
    async fn tools_of(
        &self,
        graph: &Definition,
        workspace: Option<&Workspace>,
    ) -> Result<Vec<Tool>, Error> {
        let names = graph.nodes().filter_map(|node| match &node.job {
            Job::Tool(name) if self.index_of(name).is_none() => Some(name.to_string()),
            _ => None,
        });
        let selection = Selection::from(names.collect::<Vec<_>>());
        let mut protected = Protected::default();
        protected.forbid_writing("the graph", graph.source.path());
        let granted = self.config.settings.grants.values().flat_map(|grants| grants.dirs.values());
        let granted = granted
            .map(|grant| (disk::resolve(&self.config.source.resolve(&grant.path)), grant.access));
        granted
            .chain(workspace.map(|folder| (folder.path.clone(), folder.access)))
            .try_for_each(|(folder, access)| protected.check(&folder, access))?;
        let catalog =
            self.catalog(Purpose::Run, workspace, |plugin| selection.reaches(plugin)).await?;
        self.check_nodes(graph, &catalog).or(())?;
        selection.tools(catalog)
    }

    async fn prompt_worker(&self, prompt: &Prompt) -> Result<Arc<dyn Worker>, Error> {
        let Prompt { instructions, model, difficulty, output_schema } = prompt.clone();
        let settings = AgentSettings {
            instructions: Some(instructions.unwrap_or_default()),
            model,
            difficulty,
            output_schema,
            ..AgentSettings::default()
        };
        Ok(Arc::new(self.build_loop(&settings, Arc::new(self.no_tools().await?), None)?))
    }

    async fn no_tools(&self) -> Result<crate::gate::Gate, Error> {
        self.gate(Vec::new(), Selection::default(), None).await
    }
}
