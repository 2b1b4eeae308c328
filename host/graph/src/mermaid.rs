//! A chart as a Mermaid flowchart.

use std::collections::BTreeMap;

use crate::Chart;

impl Chart {
    /// The path that was taken is drawn bold.
    pub fn mermaid(&self) -> String {
        let ids: BTreeMap<_, _> = (0..)
            .zip(&self.nodes)
            .map(|(number, node)| (node.name.as_str(), format!("n{number}")))
            .collect();
        let id = |name: &str| ids.get(name).map_or("stop", String::as_str);
        let visited: Vec<_> =
            self.nodes.iter().filter(|node| node.taken).map(|node| id(&node.name)).collect();
        let mut lines = vec![
            "flowchart TD".to_owned(),
            "  begin((start))".to_owned(),
            "  stop((end))".to_owned(),
        ];
        lines.extend(self.nodes.iter().map(|node| {
            format!("  {}[\"{}<br>{}\"]", id(&node.name), inert(&node.name), inert(&node.job))
        }));
        lines.push(format!(
            "  begin {} {}",
            if visited.is_empty() { "-->" } else { "==>" },
            id(&self.start)
        ));
        for edge in &self.edges {
            let label = if edge.label.is_empty() {
                String::new()
            } else {
                format!("|\"{}\"|", inert(&edge.label))
            };
            let arrow = match (edge.taken, edge.on_error) {
                (true, _) => "==>",
                (false, true) => "-.->",
                (false, false) => "-->",
            };
            lines.push(format!("  {} {arrow}{label} {}", id(&edge.from), id(&edge.to)));
        }
        if !visited.is_empty() {
            lines.push("  classDef taken stroke-width:3px,fill:#cde8d0,color:#000".to_owned());
            lines.push(format!("  class {} taken", visited.join(",")));
        }
        lines.join("\n")
    }
}

/// Anything that Mermaid could take for markup becomes its entity code.
fn inert(text: &str) -> String {
    host_core::text::one_line(text)
        .chars()
        .map(
            |c| if "\"#<>&|`%".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() },
        )
        .collect()
}
