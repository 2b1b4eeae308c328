//! A graph as boxes and arrows, with the path that a session took.

use std::collections::{BTreeMap, BTreeSet};

use host_core::{Event, EventKind, Next, text};
use serde::Serialize;

use crate::definition::{Definition, END, Job, Node, Target};

#[derive(Serialize)]
pub struct Chart {
    pub start: String,
    pub nodes: Vec<Shown>,
    pub edges: Vec<Arrow>,
}

#[derive(Serialize)]
pub struct Shown {
    pub name: String,
    pub job: String,
    pub taken: bool,
}

#[derive(Serialize)]
pub struct Arrow {
    pub from: String,
    /// A node, or `end`.
    pub to: String,
    pub label: String,
    pub on_error: bool,
    pub taken: bool,
}

impl Chart {
    pub fn of(graph: &Definition, events: &[Event]) -> Self {
        let (taken, joins, mut edges) = (taken(graph, events), joins(graph), Vec::new());
        for node in graph.nodes() {
            let conditional = node
                .edges
                .iter()
                .map(|(when, target)| (text::clip(when.text(), 60).into_owned(), false, target));
            let fallback = (
                if node.edges.is_empty() { "" } else { "otherwise" }.to_owned(),
                false,
                &node.next,
            );
            let errors = node.on_error.iter().map(|(kind, target)| {
                (kind.map_or("error".to_owned(), |kind| kind.name()), true, target)
            });
            for (label, on_error, target) in conditional.chain([fallback]).chain(errors) {
                let ends = match target {
                    Target::Node(name) => vec![name.as_str()],
                    Target::Branches { starts, .. } => starts.iter().map(String::as_str).collect(),
                    Target::End | Target::Answer(_) => vec![END],
                };
                let join = joins.get(node.name.as_str()).filter(|_| matches!(target, Target::End));
                edges.extend(ends.into_iter().map(|to| Arrow {
                    from: node.name.clone(),
                    to: (*join.unwrap_or(&to)).to_owned(),
                    label: label.clone(),
                    on_error,
                    taken: taken.contains(&(node.name.as_str(), on_error, to)),
                }));
            }
        }
        let visited: BTreeSet<_> = taken.iter().flat_map(|(from, _, to)| [*from, *to]).collect();
        let shown = |node: &Node| Shown {
            name: node.name.clone(),
            job: describe(node),
            taken: visited.contains(node.name.as_str()),
        };
        Self { start: graph.start.clone(), nodes: graph.nodes().map(shown).collect(), edges }
    }
}

/// For each node of a branch, the join that the branch's end leads to. An inner join is nearer than an outer.
fn joins(graph: &Definition) -> BTreeMap<&str, &str> {
    let forks = graph.nodes().flat_map(Node::targets).filter_map(|target| match target {
        Target::Branches { starts, join: Some(join) } => Some((starts, join.as_str())),
        _ => None,
    });
    let mut branches: Vec<_> = forks
        .flat_map(|(starts, join)| {
            starts.iter().map(move |start| (graph.reach(start, Some(join)), join))
        })
        .collect();
    branches.sort_by_key(|(nodes, _)| std::cmp::Reverse(nodes.len()));
    branches
        .into_iter()
        .flat_map(|(nodes, join)| nodes.into_iter().map(move |node| (node, join)))
        .collect()
}

/// Each edge that was taken: from where, whether on an error, and to where.
fn taken<'a>(graph: &Definition, events: &'a [Event]) -> BTreeSet<(&'a str, bool, &'a str)> {
    let mut taken = BTreeSet::new();
    for event in
        events.iter().filter(|event| event.path.scope_names().next_back() == Some(&graph.name))
    {
        let EventKind::Transition(transition) = &event.kind else { continue };
        let to = match &transition.next {
            Next::Node(name) => vec![name.as_str()],
            Next::Branches { starts, .. } => starts.iter().map(String::as_str).collect(),
            Next::End(_) | Next::Answer(_) => vec![END],
            Next::Nowhere => vec![""],
        };
        taken.extend(
            to.into_iter().map(|to| (transition.node.as_str(), transition.error.is_some(), to)),
        );
    }
    taken
}

fn describe(node: &Node) -> String {
    let job = match &node.job {
        Job::Tool(tool) => tool.to_string(),
        Job::Prompt(_) => "model".to_owned(),
        Job::Agent(name) => format!("agent {name}"),
        Job::Graph(file) => format!("graph {}", file.file_name().unwrap_or_default().display()),
        Job::Question(_) => "question".to_owned(),
        Job::Expression => "expression".to_owned(),
    };
    if node.map.is_some() { format!("{job}, for each item") } else { job }
}
