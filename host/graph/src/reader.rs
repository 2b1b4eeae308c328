//! Turns a node's table into a [`Node`].

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use host_core::{Fault, Faults, Source, text};
use serde_json::{Map, Value};

use crate::definition::{END, ERROR, INPUT, ITEM, Job, Node, RESULT, Target};
use crate::expression::is_field_name;
use crate::file::{Names, NodeTable, Prompt, Trouble};
use crate::template::Template;

const CONCURRENCY: usize = 8;

pub(crate) struct Reader<'a> {
    pub(crate) source: &'a Source,
    pub(crate) name: &'a str,
    pub(crate) names: &'a BTreeSet<String>,
}

impl Reader<'_> {
    pub(crate) fn node(&self, mut table: NodeTable) -> Result<Node, Faults> {
        let mut faults = Faults::default();
        let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        if self.name == END || self.name.is_empty() || !self.name.chars().all(is_word) {
            faults.push(self.fault(
                "",
                "that is not a name for a node",
                "use letters, digits, underscores and hyphens, and not `end`",
            ));
        }
        let job = faults.keep(self.job(&mut table));
        let NodeTable {
            map,
            concurrency,
            cache,
            into,
            set,
            edges,
            next,
            join,
            answer,
            on_error,
            max_visits,
            ..
        } = table;
        if !edges.is_empty() && next.is_none() && answer.is_none() {
            faults.push(self.fault(
                "edges",
                "it branches and has no fallback edge",
                "add `next` or `answer`, for when no condition holds",
            ));
        }
        if cache.as_ref().is_some_and(|cache| cache.max_age.is_none() && cache.key.is_none()) {
            faults.push(self.fault(
                "cache",
                "nothing would ever end what it caches",
                "give `max_age`, `key` or both",
            ));
        }
        if map.is_some() && on_error.iter().any(|edge| edge.kind == Some(Trouble::NoMatch)) {
            faults.push(self.fault(
                "on_error",
                "a `map` never takes a `no_match` edge",
                "look for null among its results",
            ));
        }
        if matches!(&job, Some((Job::Prompt(Prompt { instructions: Some(text), .. }), _)) if text.contains("${"))
        {
            faults.push(self.fault(
                "instructions",
                "`instructions` is not a template",
                "move what changes into `prompt`",
            ));
        }
        if concurrency.is_some() && map.is_none() {
            faults.push(self.fault(
                "concurrency",
                "`concurrency` is only for a `map`",
                "remove it",
            ));
        }
        if into.as_ref().is_some_and(|field| set.contains_key(field)) {
            faults.push(self.fault("into", "`into` and `set` write the same field", "remove one"));
        }
        for (key, field) in
            into.iter().map(|field| ("into", field)).chain(set.keys().map(|field| ("set", field)))
        {
            faults.keep(writable(field).map_err(|fault| self.placed(key, fault)));
        }
        let mut target = |key, next, join, answer| {
            faults.keep(self.target(key, next, join, answer)).unwrap_or(Target::End)
        };
        let edges = edges
            .into_iter()
            .map(|edge| (edge.when, target("edges", edge.next, edge.join, edge.answer)))
            .collect();
        let on_error = on_error
            .into_iter()
            .map(|edge| (edge.kind, target("on_error", edge.next, edge.join, edge.answer)))
            .collect();
        let next = target("next", next, join, answer);
        let Some((job, input)) = job else { return Err(faults) };
        let map = map.map(|list| (list, concurrency.map_or(CONCURRENCY, NonZeroUsize::get)));
        faults.or(Node {
            name: self.name.to_owned(),
            job,
            input,
            map,
            cache,
            into,
            set,
            edges,
            next,
            on_error,
            max_visits,
        })
    }

    /// Takes the job's keys out of the table. Any that are left belong to another kind of node.
    fn job(&self, table: &mut NodeTable) -> Result<(Job, Template), Fault> {
        let can_cache = table.tool.is_some() || table.prompt.is_some();
        let mut input = || table.input.take().unwrap_or_else(|| Template::field(INPUT));
        let job = if let Some(tool) = table.tool.take() {
            (Job::Tool(tool), table.arguments.take().unwrap_or(Template::Fixed(Map::new().into())))
        } else if let Some(agent) = table.agent.take() {
            (Job::Agent(agent), input())
        } else if let Some(file) = table.graph.take() {
            (Job::Graph(called_file(self.source, &file)), input())
        } else if let Some(prompt) = table.prompt.take() {
            let (instructions, model) = (table.instructions.take(), table.model.take());
            (
                Job::Prompt(Prompt {
                    instructions,
                    model,
                    difficulty: table.difficulty.take(),
                    output_schema: table.output_schema.take(),
                }),
                prompt,
            )
        } else if let Some(question) = table.ask.take() {
            (Job::Question(table.output_schema.take()), question)
        } else {
            (
                Job::Expression,
                table.value.take().map_or(Template::Fixed(Value::Null), Template::Whole),
            )
        };
        let left = [
            ("agent", table.agent.is_some()),
            ("graph", table.graph.is_some()),
            ("prompt", table.prompt.is_some()),
            ("ask", table.ask.is_some()),
            ("value", table.value.is_some()),
            ("arguments", table.arguments.is_some()),
            ("input", table.input.is_some()),
            ("instructions", table.instructions.is_some()),
            ("model", table.model.is_some()),
            ("difficulty", table.difficulty.is_some()),
            ("output_schema", table.output_schema.is_some()),
            ("cache", table.cache.is_some() && !can_cache),
        ];
        left.into_iter().find(|(_, is_left)| *is_left).map_or(Ok(job), |(key, _)| {
            Err(self.fault(key, &format!("`{key}` does not go with its other keys"), "a node has one of `tool`, `prompt`, `agent`, `graph`, `ask` and `value`; remove the keys of any other"))
        })
    }

    fn target(
        &self,
        key: &str,
        next: Option<Names>,
        join: Option<String>,
        answer: Option<Template>,
    ) -> Result<Target, Fault> {
        let target = match (next, join, answer) {
            (Some(_), _, Some(_)) => {
                return Err(self.fault(key, "an edge has both `next` and `answer`", "remove one"));
            }
            (Some(Names::Several(starts)), join, None) if !starts.is_empty() => {
                Target::Branches { starts, join: join.filter(|join| join != END) }
            }
            (_, Some(_), _) => {
                return Err(self.fault(
                    key,
                    "`join` has no branches to join",
                    "give `next` a list of nodes",
                ));
            }
            (Some(Names::One(name)), None, None) if name != END => Target::Node(name),
            (None, None, Some(answer)) => Target::Answer(answer),
            (_, None, None) => Target::End,
        };
        target
            .nodes()
            .into_iter()
            .try_for_each(|name| known_node(name, self.names))
            .map_err(|fault| self.placed(key, fault))?;
        Ok(target)
    }

    fn fault(&self, key: &str, message: &str, fix: &str) -> Fault {
        self.placed(key, Fault::new(message, fix))
    }

    fn placed(&self, key: &str, fault: Fault) -> Fault {
        of_node(self.source, self.name, key, fault)
    }
}

/// The fault as one of this node's, at one of its keys.
pub(crate) fn of_node(source: &Source, node: &str, key: &str, fault: Fault) -> Fault {
    Fault::new(format!("node `{node}`: {}", fault.message), fault.fix)
        .at(source.place(&["nodes", node, key]))
}

pub(crate) fn called_file(caller: &Source, written: &Path) -> PathBuf {
    host_core::disk::resolve(&caller.resolve(written))
}

pub(crate) fn known_node(name: &str, names: &BTreeSet<String>) -> Result<(), Fault> {
    match names.contains(name) {
        true => Ok(()),
        false => Err(Fault::new(
            format!("there is no node `{name}`"),
            text::suggest(name, names.iter().map(String::as_str)),
        )),
    }
}

pub(crate) fn writable(field: &str) -> Result<(), Fault> {
    match is_field_name(field) && ![INPUT, RESULT, ITEM, ERROR].contains(&field) {
        true => Ok(()),
        false => Err(Fault::new(
            format!("`{field}` cannot be a field's name"),
            "use ASCII letters, digits and underscores, and no word of CEL's or `input`, `result`, `item` or `error`",
        )),
    }
}
