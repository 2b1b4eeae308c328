//! A graph that has been read, in types that cannot be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use host_core::{Digest, Fault, Faults, Place, Schema, Source, ToolName, text};
use serde_json::{Map, Value};

use crate::expression::{Expression, is_field_name};
use crate::file::{Caching, Case, GraphFile, Names, NodeTable, Prompt, Trouble};
use crate::state::Rule;
use crate::template::Template;

pub(crate) const END: &str = "end";

// The names that the host gives values.
pub(crate) const INPUT: &str = "input";
pub(crate) const RESULT: &str = "result";
pub(crate) const ITEM: &str = "item";
pub(crate) const ERROR: &str = "error";

const CONCURRENCY: usize = 8;

pub struct Definition {
    pub name: String,
    pub description: String,
    /// With none, the input is text.
    pub input_schema: Option<Schema>,
    pub source: Source,
    pub(crate) start: String,
    pub(crate) initial: Map<String, Value>,
    pub(crate) rules: BTreeMap<String, Rule>,
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) cases: Vec<Case>,
}

pub struct Node {
    pub name: String,
    pub job: Job,
    /// What the job is given: its arguments, its prompt or its question.
    pub(crate) input: Template,
    /// The list to do the job for each item of, and how many at once.
    pub(crate) map: Option<(Expression, usize)>,
    pub(crate) cache: Option<Caching>,
    pub(crate) into: Option<String>,
    pub(crate) set: BTreeMap<String, Expression>,
    pub(crate) edges: Vec<(Expression, Target)>,
    pub(crate) next: Target,
    pub(crate) on_error: Vec<(Option<Trouble>, Target)>,
    pub(crate) max_visits: Option<NonZeroU32>,
}

pub enum Job {
    Tool(ToolName),
    Prompt(Prompt),
    Agent(String),
    Graph(PathBuf),
    /// With the schema of the answer.
    Question(Option<Schema>),
    /// Its input is its result.
    Expression,
}

pub(crate) enum Target {
    Node(String),
    Branches { starts: Vec<String>, join: Option<String> },
    End,
    Answer(Template),
}

impl Definition {
    /// Reads a graph, and makes every check that needs nothing but the file.
    pub fn read(path: &Path) -> Result<Self, Faults> {
        Self::parse(Source::read("the graph", path)?)
    }

    pub fn parse(source: Source) -> Result<Self, Faults> {
        let GraphFile { description, start, input_schema, state, merge, nodes: tables, tests } =
            source.parse().strict()?;
        let (mut faults, mut nodes) = (Faults::default(), BTreeMap::new());
        let names: BTreeSet<_> = tables.keys().cloned().collect();
        for (name, table) in tables {
            let read = Reader { source: &source, name: &name, names: &names }.node(table);
            nodes.extend(faults.keep(read).map(|node| (name, node)));
        }
        faults.keep(known_node(&start, &names).map_err(|fault| fault.at(source.place(&["start"]))));
        for field in state.keys() {
            faults.keep(writable(field).map_err(|fault| fault.at(source.place(&["state", field]))));
        }
        let name = name_of(source.path());
        let definition = faults.or(Self {
            name,
            description,
            input_schema,
            source,
            start,
            initial: state,
            rules: merge,
            nodes,
            cases: tests,
        })?;
        crate::check::flow(&definition).or(definition)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    /// The files of the graphs that its nodes run.
    pub fn inner_graphs(&self) -> Vec<PathBuf> {
        self.nodes()
            .filter_map(
                |node| if let Job::Graph(file) = &node.job { Some(file.clone()) } else { None },
            )
            .collect()
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.source.text())
    }

    /// The line that sets one of a node's keys, or else the node's own.
    pub fn place(&self, node: &Node, key: &str) -> Place {
        self.source.place(&["nodes", &node.name, key])
    }

    /// What a person typed, as this graph's input.
    pub fn input(&self, text: &str) -> Result<Value, String> {
        match &self.input_schema {
            Some(schema) => schema
                .read_typed(text)
                .map_err(|why| format!("the input does not fit the graph's schema: {why}")),
            None => Ok(text.into()),
        }
    }
}

/// The file's name, or its folder's for a `graph.toml`.
fn name_of(path: &Path) -> String {
    let named = if path.file_stem().is_some_and(|stem| stem == "graph") {
        path.parent().and_then(Path::file_name)
    } else {
        path.file_stem()
    };
    named.unwrap_or_default().to_string_lossy().into_owned()
}

impl Node {
    /// The fields that it writes when its job works.
    pub(crate) fn writes(&self) -> impl Iterator<Item = &String> {
        self.into.iter().chain(self.set.keys())
    }

    /// Where it can go when its job works.
    pub(crate) fn ways_on(&self) -> impl Iterator<Item = &Target> {
        self.edges.iter().map(|(_, target)| target).chain([&self.next])
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Target> {
        self.ways_on().chain(self.on_error.iter().map(|(_, target)| target))
    }

    pub(crate) fn way_out(&self, trouble: Trouble) -> Option<&Target> {
        let takes = |kind: &Option<Trouble>| {
            kind.map_or(trouble.error_kind().is_some(), |kind| kind == trouble)
        };
        self.on_error.iter().find(|(kind, _)| takes(kind)).map(|(_, target)| target)
    }
}

impl Target {
    /// The nodes that it leads to, at once or after branches.
    pub(crate) fn nodes(&self) -> Vec<&String> {
        match self {
            Self::Node(name) => vec![name],
            Self::Branches { starts, join } => starts.iter().chain(join).collect(),
            Self::End | Self::Answer(_) => Vec::new(),
        }
    }
}

struct Reader<'a> {
    source: &'a Source,
    name: &'a str,
    names: &'a BTreeSet<String>,
}

impl Reader<'_> {
    fn node(&self, mut table: NodeTable) -> Result<Node, Faults> {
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
            (Job::Graph(host_core::disk::resolve(&self.source.resolve(&file))), input())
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
        Fault::new(format!("node `{}`: {}", self.name, fault.message), fault.fix)
            .at(self.source.place(&["nodes", self.name, key]))
    }
}

fn known_node(name: &str, names: &BTreeSet<String>) -> Result<(), Fault> {
    match names.contains(name) {
        true => Ok(()),
        false => Err(Fault::new(
            format!("there is no node `{name}`"),
            text::suggest(name, names.iter().map(String::as_str)),
        )),
    }
}

fn writable(field: &str) -> Result<(), Fault> {
    match is_field_name(field) && ![INPUT, RESULT, ITEM, ERROR].contains(&field) {
        true => Ok(()),
        false => Err(Fault::new(
            format!("`{field}` cannot be a field's name"),
            "use ASCII letters, digits and underscores, and no word of CEL's or `input`, `result`, `item` or `error`",
        )),
    }
}
