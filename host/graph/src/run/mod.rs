//! Runs a graph. It keeps no state of its own: where each line of work stands follows from the
//! transitions in the journal, so going on after a wait or a crash is the same as running.

mod branches;
mod job;
mod visit;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use host_core::{
    Context, Digest, ErrorKind, EventKind, Json, KeyValue, Next, StoreError, Transition, Worked,
    Worker, text,
};
use serde_json::{Map, Value};

use crate::cache::Cache;
use crate::definition::{Definition, INPUT, Job};
use crate::question::Asker;
use crate::state::State;

/// Expressions never wait, so after this many transitions they are stored, and other work gets a turn.
const MOST_STAGED: u32 = 256;

pub struct Graph {
    definition: Arc<Definition>,
    /// By the name of their node.
    workers: HashMap<String, Arc<dyn Worker>>,
    cache: Option<Cache>,
}

/// One line of work: the graph's own, or a branch's.
struct Line {
    state: State,
    /// The names of the fields that it has written.
    written: std::collections::BTreeSet<String>,
    visits: BTreeMap<String, u32>,
    steps: u32,
    /// The node that it came from, and where it goes.
    last: String,
    next: Next,
}

/// How a line of work stopped.
enum Stop {
    /// At its end or its join, with its last result.
    Ended(Json),
    /// In a way that the whole graph shares.
    Halted(Worked),
}

impl Graph {
    /// `workers` do the jobs of the nodes that call a tool, a model, an agent or a graph. With no `store`, nothing is cached.
    pub fn new(
        definition: Arc<Definition>,
        mut workers: HashMap<String, Arc<dyn Worker>>,
        store: Option<Arc<dyn KeyValue>>,
    ) -> Self {
        for node in definition.nodes() {
            if let Job::Question(schema) = &node.job {
                workers.entry(node.name.clone()).or_insert_with(|| Arc::new(Asker(schema.clone())));
            }
        }
        Self { definition, workers, cache: store.map(Cache) }
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Takes a line of work as far as it can go, short of `join`.
    fn follow<'a>(
        &'a self,
        line: &'a mut Line,
        join: Option<&'a str>,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Stop, StoreError>> {
        Box::pin(async move {
            context
                .recorder
                .state()
                .within(&context.path)
                .iter()
                .for_each(|event| line.apply(&event.kind));
            loop {
                let here = context.at(context.path.step(line.steps + 1));
                let moved = match &line.next {
                    Next::Answer(answer) => Err(Worked::value(answer.clone())),
                    Next::End(result) => return Ok(Stop::Ended(result.clone())),
                    Next::Node(name) if Some(name.as_str()) == join => {
                        return Ok(Stop::Ended(Json::null()));
                    }
                    _ if context.is_interrupted() => Err(Worked::Cancelled),
                    _ if here.is_out_of_time()? => {
                        Err(line.partial("the limit on time is reached".to_owned()))
                    }
                    Next::Node(name) if let Some(node) = self.definition.nodes.get(name) => {
                        self.visit(node, line, &here).await?
                    }
                    Next::Branches { starts, join } => {
                        self.branch(starts, join.as_deref(), line, &here).await?
                    }
                    Next::Node(_) | Next::Nowhere => {
                        Err(Worked::error(ErrorKind::Failed, "the journal does not fit the graph"))
                    }
                };
                let event = match moved {
                    Ok(event) => event,
                    Err(worked) => return Ok(Stop::Halted(worked)),
                };
                line.apply(&event);
                here.stage(event)?;
                context.recorder.forget(&here.path);
                if line.steps.is_multiple_of(MOST_STAGED) {
                    context.recorder.flush().await?;
                }
            }
        })
    }
}

#[async_trait]
impl Worker for Graph {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        let graph = &self.definition;
        if let Some(Err(why)) = graph.input_schema.as_ref().map(|schema| schema.check(&input)) {
            return Ok(Worked::error(
                ErrorKind::InvalidInput,
                format!("the input of graph `{}`: {why}", graph.name),
            ));
        }
        let (context, entered) = (
            context.at(context.path.scope(&graph.name)),
            EventKind::Entered { graph: graph.digest() },
        );
        let is_same = context
            .recorder
            .state()
            .within(&context.path)
            .first()
            // A replay is to show where a changed graph first does something else.
            .map(|first| first.kind == entered || context.recorder.tape().is_some());
        match is_same {
            None => context.stage(entered)?,
            Some(true) => {}
            Some(false) => {
                let file = graph.source.path().display();
                return Ok(Worked::Blocked(format!(
                    "{file} has changed since this run began; put it back as it was, or begin a new run"
                )));
            }
        }
        let state = graph.initial.clone().into_iter().chain([(INPUT.to_owned(), input)]).collect();
        Ok(match self.follow(&mut Line::new(state, &graph.start), None, &context).await? {
            Stop::Ended(result) => Worked::value(result),
            Stop::Halted(worked) => worked,
        })
    }

    fn fingerprint(&self) -> Digest {
        self.definition.digest()
    }
}

impl Line {
    fn new(state: State, start: &str) -> Self {
        let (written, visits, last) = Default::default();
        Self { state, written, visits, steps: 0, last, next: Next::Node(start.to_owned()) }
    }

    fn apply(&mut self, event: &EventKind) {
        let writes = match event {
            EventKind::Transition(Transition { node, writes, next, .. })
                if *next != Next::Nowhere =>
            {
                *self.visits.entry(node.clone()).or_default() += 1;
                (self.last, self.next) = (node.clone(), next.clone());
                writes
            }
            EventKind::Joined { writes } if let Next::Branches { join, .. } = &self.next => {
                self.next = join.clone().map_or_else(|| Next::End(writes.clone()), Next::Node);
                writes
            }
            _ => return,
        };
        // `visit` has refused whatever would not be read back.
        let writes: Map<_, _> = writes.parse().unwrap_or_default();
        self.written.extend(writes.keys().cloned());
        self.state.write(writes);
        self.steps += 1;
    }

    /// The host's own account of what a line that stops at a limit has found.
    fn partial(&self, reason: String) -> Worked {
        let fields = self.written.iter().filter_map(|field| {
            Some(format!("\n- {field}: {}", text::clip(&self.state.get(field)?.to_string(), 400)))
        });
        let done = text::count(self.steps as usize, "step");
        Worked::Partial {
            answer: format!(
                "The graph stopped before an answer, after {done}.{}",
                fields.collect::<String>()
            ),
            reason,
        }
    }
}
