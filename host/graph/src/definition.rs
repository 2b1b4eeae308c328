//! A graph that has been read, in types that cannot be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use host_core::{Digest, Faults, Place, Schema, Source, ToolName};
use serde_json::{Map, Value};

use crate::expression::Expression;
use crate::file::{Caching, Case, GraphFile, Prompt, Trouble};
use crate::reader::{Reader, called_file, known_node, writable};
use crate::state::Rule;
use crate::template::Template;

pub(crate) const END: &str = "end";

// The names that the host gives values.
pub(crate) const INPUT: &str = "input";
pub(crate) const RESULT: &str = "result";
pub(crate) const ITEM: &str = "item";
pub(crate) const ERROR: &str = "error";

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

    /// The graphs that its nodes call. A file that cannot be read calls none.
    pub fn files_called_in(source: &Source) -> Vec<PathBuf> {
        let nodes = source
            .parse::<GraphFile>()
            .strict()
            .into_iter()
            .flat_map(|file| file.nodes.into_values());
        nodes.filter_map(|node| Some(called_file(source, &node.graph?))).collect()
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
