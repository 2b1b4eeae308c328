//! Whether what a node gives its job can fit the job's schema.

use host_core::{Effect, Fault, HOST, Schema, ToolSpec, Unknown};
use serde_json::Value;

use crate::definition::{Definition, Job, Node};
use crate::state::State;
use crate::template::Template;

impl Definition {
    pub fn check_tool(&self, node: &Node, tool: &ToolSpec) -> Result<(), Fault> {
        if node.cache.is_some() && tool.effect != Effect::Read {
            let message =
                format!("`{}` is `{}`, and only a `read` tool is cached", tool.name, tool.effect);
            return Err(self.fault(node, "cache", &message, "remove `cache`"));
        }
        self.check_input(node, &tool.input_schema)
    }

    pub fn check_input(&self, node: &Node, schema: &Schema) -> Result<(), Fault> {
        let (mut unknown, key) = (Vec::new(), node.input_key());
        let fits = sketch(&node.input, String::new(), &mut unknown)
            .and_then(|value| schema.check_sketch(&value, &unknown));
        fits.map_err(|why| {
            self.fault(
                node,
                key,
                &format!("its {key} cannot fit: {why}"),
                format!("correct them; `{HOST} tools` shows what each tool takes"),
            )
        })
    }
}

impl Node {
    /// The key in the file that its input comes from.
    pub(crate) fn input_key(&self) -> &'static str {
        match self.job {
            Job::Tool(_) => "arguments",
            Job::Prompt(_) => "prompt",
            Job::Agent(_) | Job::Graph(_) => "input",
            Job::Question(_) => "ask",
            Job::Expression => "value",
        }
    }
}

/// The value as far as it is known. The pointers to its other parts are added to `unknown`.
fn sketch(
    template: &Template,
    pointer: String,
    unknown: &mut Vec<(String, Unknown)>,
) -> Result<Value, String> {
    match template {
        Template::Whole(_) | Template::Text(_) if !template.reads().is_empty() => {
            unknown.push((
                pointer,
                if matches!(template, Template::Text(_)) {
                    Unknown::Text
                } else {
                    Unknown::Anything
                },
            ));
            Ok("${…}".into())
        }
        Template::Fixed(_) | Template::Whole(_) | Template::Text(_) => {
            template.fill(&State::default())
        }
        Template::List(items) => (0..)
            .zip(items)
            .map(|(index, item)| sketch(item, format!("{pointer}/{index}"), unknown))
            .collect(),
        Template::Table(fields) => {
            let field = |(key, field): &(String, _)| {
                Ok((key.clone(), sketch(field, host_core::text::pointer(&pointer, key), unknown)?))
            };
            fields.iter().map(field).collect()
        }
    }
}
