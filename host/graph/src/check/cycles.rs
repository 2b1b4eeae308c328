//! Every cycle must pass a node that can be visited only so often.

use std::collections::{BTreeMap, BTreeSet};

use host_core::Faults;

use crate::definition::{Definition, Node, Target};
use crate::file::Trouble;

pub(super) fn check(graph: &Definition) -> Faults {
    let mut faults = Faults::default();
    let mut cleared = BTreeSet::new();
    for root in graph.nodes.keys() {
        // Depth first, without recursion: a graph may be a chain of thousands.
        let (mut path, mut on_path) =
            (vec![(root, endless_ways(&graph.nodes[root]))], BTreeMap::from([(root, 0)]));
        while let Some((name, ways)) = path.last_mut() {
            match ways.pop() {
                None => {
                    cleared.insert(*name);
                    on_path.remove(*name);
                    path.pop();
                }
                Some(next) if cleared.contains(next) => {}
                Some(next) if let Some(&start) = on_path.get(next) => {
                    let round: Vec<_> = path[start..]
                        .iter()
                        .map(|(name, _)| name.as_str())
                        .chain([next.as_str()])
                        .collect();
                    let message = format!(
                        "the cycle {} has no bound",
                        host_core::text::clip(&round.join(" → "), 300)
                    );
                    faults.push(graph.fault(
                        &graph.nodes[next],
                        "",
                        &message,
                        "set `max_visits` on one of its nodes, and lead any `limit` edge out of it",
                    ));
                }
                Some(next) => {
                    on_path.insert(next, path.len());
                    path.push((next, endless_ways(&graph.nodes[next])));
                }
            }
        }
        cleared.insert(root);
    }
    faults
}

/// Where a node can lead any number of times. One that is used up leads only along its `limit` edge.
fn endless_ways(node: &Node) -> Vec<&String> {
    match node.max_visits {
        Some(_) => node.way_out(Trouble::Limit).map(Target::nodes).unwrap_or_default(),
        None => node.targets().flat_map(Target::nodes).collect(),
    }
}
