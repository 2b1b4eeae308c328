//! Checks a graph against the set-up that it would run in, with no model and no call.

use std::collections::HashSet;
use std::path::Path;

use host_catalog::Catalog;
use host_core::{Fault, Faults, Subject};
use host_graph::{Definition, Job, Node};

use crate::program::Setting;
use crate::{Config, Harness, Selection, Shortfall};

impl Harness {
    /// The faults of an agent's or a graph's nesting, and of every graph that it can come to.
    pub fn check_nested(&self, subject: &Subject, catalog: &Catalog) -> Faults {
        let mut faults = Faults::default();
        self.check_within(subject, &Setting::new(None), catalog, &mut HashSet::new(), &mut faults);
        faults
    }

    fn check_within(
        &self,
        subject: &Subject,
        outer: &Setting<'_>,
        catalog: &Catalog,
        checked: &mut HashSet<Subject>,
        faults: &mut Faults,
    ) {
        let Some(setting) =
            faults.keep(outer.inside(subject)).filter(|_| checked.insert(subject.clone()))
        else {
            return;
        };
        let inner = match subject {
            Subject::Agent(name) => self
                .agent_settings(name)
                .ok()
                .and_then(|settings| faults.keep(self.nested_in(name, &settings)))
                .unwrap_or_default()
                .into_iter()
                .map(|(_, subject)| subject)
                .collect(),
            Subject::Graph(file) => {
                faults.keep(self.config.graph(file)).map_or_else(Vec::new, |graph| {
                    faults.extend(self.check_nodes(&graph, catalog));
                    graph.nodes().filter_map(|node| inner_subject(&self.config, node)).collect()
                })
            }
            Subject::Call(_) => Vec::new(),
        };
        inner.iter().for_each(|inner| self.check_within(inner, &setting, catalog, checked, faults));
    }

    pub(super) fn check_nodes(&self, graph: &Definition, catalog: &Catalog) -> Faults {
        Faults(
            graph.nodes().filter_map(|node| self.check_node(graph, node, catalog).err()).collect(),
        )
    }

    fn check_node(&self, graph: &Definition, node: &Node, catalog: &Catalog) -> Result<(), Fault> {
        let at = |key: &'static str| {
            move |fault: Fault| graph.fault(node, key, &fault.message, fault.fix)
        };
        match &node.job {
            Job::Tool(name) if let Some(index) = self.index_of(name) => {
                graph.check_tool(node, &self.search_spec(index)?)
            }
            Job::Tool(name) => match catalog
                .entries
                .iter()
                .flat_map(|entry| &entry.tools)
                .find(|tool| tool.spec.name == *name)
            {
                Some(tool) => graph.check_tool(node, &tool.spec),
                None => match Selection::one(name.as_str()).shortfalls(catalog).pop() {
                    Some(Shortfall::Unknown(fault) | Shortfall::Off(fault)) => {
                        Err(at("tool")(fault))
                    }
                    Some(Shortfall::Broken(Faults(faults))) => {
                        faults.into_iter().next().map_or(Ok(()), Err)
                    }
                    None => Ok(()),
                },
            },
            // A graph can be checked on a machine that has no model yet.
            Job::Prompt(prompt) if prompt.model.is_none() => Ok(()),
            Job::Prompt(prompt) => self
                .ladder(prompt.model.as_deref(), prompt.difficulty)
                .map(drop)
                .map_err(at("model")),
            Job::Agent(name) => self.agent_settings(name).map(drop).map_err(at("agent")),
            Job::Graph(file) => check_call(&self.config, graph, node, file),
            Job::Question(_) | Job::Expression => Ok(()),
        }
    }
}

/// The inner graph's own faults are reported where it is checked.
fn check_call(config: &Config, graph: &Definition, node: &Node, file: &Path) -> Result<(), Fault> {
    if !config.has_graph(file) {
        return Err(graph.fault(
            node,
            "graph",
            &format!("there is no file {}", file.display()),
            "give a path from this graph's folder",
        ));
    }
    let schema = config.graph(file).ok().and_then(|inner| inner.input_schema);
    schema.map_or(Ok(()), |schema| graph.check_input(node, &schema))
}

fn inner_subject(config: &Config, node: &Node) -> Option<Subject> {
    match &node.job {
        Job::Agent(name) => Some(Subject::Agent(name.clone())),
        Job::Graph(file) => config.has_graph(file).then(|| Subject::Graph(file.clone())),
        _ => None,
    }
}
