//! Follows every path, to find a field that is read where it may not have been written, or that
//! two branches write with no rule.

use std::collections::{BTreeMap, BTreeSet};

use host_core::{Faults, text};

use crate::definition::{Definition, ERROR, INPUT, ITEM, Job, Node, RESULT, Target};

/// Branches within branches, to this depth.
const DEEPEST: usize = 8;

type Fields<'a> = BTreeSet<&'a str>;

pub(super) fn check(graph: &Definition) -> Faults {
    let mut walk = Walk { graph, joins: Vec::new(), faults: Faults::default() };
    walk.line(&graph.start, graph.initial.keys().map(String::as_str).chain([INPUT]).collect());
    walk.faults
}

struct Walk<'a> {
    graph: &'a Definition,
    /// Of the branches that the walk is in: the node that they part at, and where they join.
    joins: Vec<(&'a str, Option<&'a str>)>,
    faults: Faults,
}

impl<'a> Walk<'a> {
    /// The fields that are sure to be written when this line of work ends, if it can end without answering.
    fn line(&mut self, start: &'a str, written: Fields<'a>) -> Option<Fields<'a>> {
        let (mut on_entry, mut at_end) = (BTreeMap::<&str, Fields<'a>>::new(), None);
        let mut queue = vec![(Some(start), written)];
        let join = self.joins.last().and_then(|(_, join)| *join);
        while let Some((name, written)) = queue.pop() {
            let Some(name) = name.filter(|name| Some(*name) != join) else {
                at_end = Some(at_end.map_or_else(|| written.clone(), |sure| &sure & &written));
                continue;
            };
            let sure = on_entry.get(name).map_or_else(|| written.clone(), |sure| sure & &written);
            if on_entry.insert(name, sure.clone()).is_none_or(|before| before != sure) {
                queue.extend(self.visit(&self.graph.nodes[name], sure));
            }
        }
        at_end
    }

    /// Where the node can lead in this line of work, with what is then sure to be written.
    fn visit(&mut self, node: &'a Node, before: Fields<'a>) -> Vec<(Option<&'a str>, Fields<'a>)> {
        if self.joins.iter().any(|(fork, join)| *fork == node.name || *join == Some(&node.name)) {
            self.faults.push(self.graph.fault(
                node,
                "",
                "a branch comes to it without passing its own `join`",
                "lead each branch to its `join`",
            ));
            return Vec::new();
        }
        let item = if node.map.is_some() { ITEM } else { INPUT };
        self.require(
            node,
            "map",
            node.map.iter().flat_map(|(list, _)| list.reads()),
            &before,
            INPUT,
        );
        self.require(node, node.input_key(), node.input.reads(), &before, item);
        self.require(
            node,
            "cache",
            node.cache.iter().flat_map(|cache| &cache.key).flat_map(|key| key.reads()),
            &before,
            item,
        );
        self.require(
            node,
            "set",
            node.set.values().flat_map(|value| value.reads()),
            &before,
            RESULT,
        );
        let after: Fields<'a> =
            before.iter().copied().chain(node.writes().map(String::as_str)).collect();
        self.require(
            node,
            "edges",
            node.edges.iter().flat_map(|(when, _)| when.reads()),
            &after,
            RESULT,
        );
        let after_error = &before | &[ERROR].into();
        let ways = node.ways_on().map(|target| (target, &after, RESULT, "answer"));
        let ways = ways.chain(
            node.on_error.iter().map(|(_, target)| (target, &after_error, ERROR, "on_error")),
        );
        let mut onward = Vec::new();
        for (target, written, given, key) in ways {
            match target {
                Target::Node(next) => onward.push((Some(next.as_str()), written.clone())),
                Target::End => onward.push((None, written.clone())),
                Target::Answer(answer) => self.require(node, key, answer.reads(), written, given),
                Target::Branches { starts, join } => {
                    onward.extend(
                        self.branches(node, starts, join.as_deref(), written)
                            .map(|joined| (join.as_deref(), joined)),
                    );
                }
            }
        }
        onward
    }

    fn branches(
        &mut self,
        node: &'a Node,
        starts: &'a [String],
        join: Option<&'a str>,
        written: &Fields<'a>,
    ) -> Option<Fields<'a>> {
        let graph = self.graph;
        if self.joins.len() == DEEPEST {
            self.faults.push(graph.fault(
                node,
                "next",
                &format!("branches are nested over {DEEPEST} deep"),
                "move some into another graph",
            ));
            return None;
        }
        self.joins.push((&node.name, join));
        let (mut writers, mut joined) = (BTreeMap::new(), Some(written.clone()));
        let mut workers = BTreeMap::new();
        for start in starts {
            let working = graph
                .reach(start, join)
                .into_iter()
                .filter(|name| !matches!(graph.nodes[*name].job, Job::Expression));
            if let Some((shared, other)) =
                working.filter_map(|name| Some((name, workers.insert(name, start)?))).last()
            {
                let message = format!(
                    "the branches `{other}` and `{start}` both come to `{shared}`, which would run twice"
                );
                self.faults.push(graph.fault(
                    node,
                    "next",
                    &message,
                    format!("to run it once, after both, set `join = \"{shared}\"`"),
                ));
            }
            let mut slice = written.clone();
            for field in graph.written_by(start, join) {
                match (graph.rules.get(field), writers.insert(field, start)) {
                    (Some(rule), _) => slice.extend(rule.blank().map(|_| field)),
                    (None, Some(other)) => {
                        let message = format!(
                            "the branches `{other}` and `{start}` both write `{field}`, and no rule merges it"
                        );
                        let fix = format!(
                            "under [merge], set `{field}` to append, sum, union, min, max, first or last"
                        );
                        self.faults.push(graph.fault(node, "next", &message, fix));
                    }
                    (None, None) => {}
                }
            }
            let at_end = self.line(start, slice).map(|fields| &fields - &[ERROR].into());
            joined = joined.zip(at_end).map(|(joined, at_end)| &joined | &at_end);
        }
        self.joins.pop();
        joined
    }

    /// `given` is a name that has a value just there.
    fn require<'r>(
        &mut self,
        node: &Node,
        key: &str,
        reads: impl IntoIterator<Item = &'r str>,
        written: &Fields<'_>,
        given: &str,
    ) {
        for field in reads.into_iter().filter(|field| *field != given && !written.contains(field)) {
            let known = || {
                self.graph
                    .nodes()
                    .flat_map(Node::writes)
                    .chain(self.graph.initial.keys())
                    .map(String::as_str)
            };
            let (why, fix) = match known().any(|known| known == field) {
                true => (
                    "some path to it has not written",
                    "give the field a first value under [state], or write it on every path"
                        .to_owned(),
                ),
                false => (
                    "nothing has written",
                    text::suggest(field, known().chain([INPUT, given]).collect::<Fields<'_>>()),
                ),
            };
            self.faults.push(self.graph.fault(
                node,
                key,
                &format!("it reads `{field}`, which {why}"),
                fix,
            ));
        }
    }
}
