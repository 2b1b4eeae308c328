//! What can be known to be wrong with a graph before it runs.

mod arguments;
mod cycles;
mod fields;

use std::collections::BTreeSet;

use host_core::{Fault, Faults};

use crate::definition::{Definition, ERROR, Node, Target};

pub(crate) fn flow(graph: &Definition) -> Faults {
    let reached = graph.reach(&graph.start, None);
    let unreached = graph.nodes().filter(|node| !reached.contains(node.name.as_str()));
    let unreached = unreached.map(|node| {
        graph.fault(node, "", "nothing leads to it", "add an edge to it, or remove it")
    });
    let unwritten = graph
        .rules
        .keys()
        .filter(|field| !graph.nodes().flat_map(Node::writes).any(|written| written == *field));
    let unwritten = unwritten.map(|field| {
        Fault::new(format!("no node writes `{field}`"), "correct or remove its rule")
            .at(graph.source.place(&["merge", field]))
    });
    Faults(unreached.chain(unwritten).collect()).and(cycles::check(graph)).and(fields::check(graph))
}

impl Definition {
    /// A fault of a node, at one of its keys.
    pub fn fault(&self, node: &Node, key: &str, message: &str, fix: impl Into<String>) -> Fault {
        crate::reader::of_node(&self.source, &node.name, key, Fault::new(message, fix))
    }

    /// The nodes that work which begins at `start` can come to, short of `stop`.
    pub(crate) fn reach<'a>(&'a self, start: &'a str, stop: Option<&str>) -> BTreeSet<&'a str> {
        let (mut reached, mut queue) = (BTreeSet::new(), vec![start]);
        while let Some(name) = queue.pop() {
            if Some(name) != stop && reached.insert(name) {
                queue
                    .extend(self.nodes[name].targets().flat_map(Target::nodes).map(String::as_str));
            }
        }
        reached
    }

    /// The fields that a branch may write, but for `error`, which stays its own.
    pub(crate) fn written_by<'a>(
        &'a self,
        start: &'a str,
        join: Option<&str>,
    ) -> BTreeSet<&'a str> {
        let nodes = self.reach(start, join).into_iter().map(|name| &self.nodes[name]);
        nodes.flat_map(Node::writes).map(String::as_str).filter(|field| *field != ERROR).collect()
    }
}
