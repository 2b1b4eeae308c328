//! A graph as a Mermaid flowchart.

use std::collections::{BTreeMap, BTreeSet};

use host_core::{Event, EventKind, Next, text};

use crate::definition::{Definition, END, Job, Node, Target};

/// The path that `events` took through it is drawn bold.
pub fn mermaid(graph: &Definition, events: &[Event]) -> String {
    let ids: BTreeMap<_, _> = (0..)
        .zip(graph.nodes.keys())
        .map(|(number, name)| (name.as_str(), format!("n{number}")))
        .collect();
    let id = |name: &str| ids.get(name).map_or("stop", String::as_str);
    let taken = taken(graph, events);
    let mut lines =
        vec!["flowchart TD".to_owned(), "  begin((start))".to_owned(), "  stop((end))".to_owned()];
    lines.extend(graph.nodes().map(|node| {
        format!("  {}[\"{}<br>{}\"]", id(&node.name), inert(&node.name), inert(&describe(node)))
    }));
    lines.push(format!(
        "  begin {} {}",
        if taken.is_empty() { "-->" } else { "==>" },
        id(&graph.start)
    ));
    for node in graph.nodes() {
        let conditional = node
            .edges
            .iter()
            .map(|(when, target)| (text::clip(when.text(), 60).into_owned(), false, target));
        let fallback =
            (if node.edges.is_empty() { "" } else { "otherwise" }.to_owned(), false, &node.next);
        let errors = node.on_error.iter().map(|(kind, target)| {
            (kind.map_or("error".to_owned(), |kind| kind.name()), true, target)
        });
        for (label, is_error, target) in conditional.chain([fallback]).chain(errors) {
            let label = if label.is_empty() { label } else { format!("|\"{}\"|", inert(&label)) };
            for to in first_nodes(target) {
                let arrow = match (taken.contains(&(node.name.as_str(), is_error, to)), is_error) {
                    (true, _) => "==>",
                    (false, true) => "-.->",
                    (false, false) => "-->",
                };
                lines.push(format!("  {} {arrow}{label} {}", id(&node.name), id(to)));
            }
        }
    }
    let visited: BTreeSet<_> = taken
        .iter()
        .flat_map(|(from, _, to)| [from, to])
        .filter_map(|name| ids.get(name))
        .collect();
    if !visited.is_empty() {
        lines.push("  classDef taken stroke-width:3px,fill:#cde8d0,color:#000".to_owned());
        lines.push(format!(
            "  class {} taken",
            visited.into_iter().map(String::as_str).collect::<Vec<_>>().join(",")
        ));
    }
    lines.join("\n")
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

fn first_nodes(target: &Target) -> Vec<&str> {
    match target {
        Target::Node(name) => vec![name],
        Target::Branches { starts, .. } => starts.iter().map(String::as_str).collect(),
        Target::End | Target::Answer(_) => vec![END],
    }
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

/// Anything that Mermaid could take for markup becomes its entity code.
fn inert(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    words
        .chars()
        .map(
            |c| if "\"#<>&|`%".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() },
        )
        .collect()
}
