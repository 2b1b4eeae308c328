//! What a session runs: an agent or a graph, joined with all that it calls.

use std::num::NonZeroU64;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use host_agent::Loop;
use host_core::{
    Context, Digest, Effect, Ending, ErrorKind, EventKind, Fault, Faults, HOST, Span, StoreError,
    Subject, Worked, Worker, Workspace, text,
};
use host_graph::Graph;
use serde_json::Value;
use tokio::time::Instant;

use crate::{Braked, Brakes, Error, Harness};

const MAX_TOKENS: u64 = 1_000_000;
pub(crate) const MAX_TIME: Duration = Duration::from_secs(30 * 60);

/// Agents and graphs within each other, to this depth.
const DEEPEST: usize = 8;

pub(crate) struct Program {
    pub(crate) body: Body,
    /// The brakes, and what one must be on to stop it.
    pub(crate) brake: (Arc<Brakes>, Braked),
    pub(crate) max_tokens: Option<NonZeroU64>,
    pub(crate) max_time: Option<Span>,
    /// The strongest of any call that it can make.
    pub(crate) effect: Effect,
    pub(crate) prepared: Prepared,
    /// Its own, and that of all that it calls.
    pub(crate) equipment: crate::equipment::Equipment,
}

pub(crate) enum Body {
    Loop(Box<Loop>),
    Graph(Graph),
}

/// An agent or a graph that is ready to run.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// How many tools it has.
    pub tools: usize,
    /// Why plugins or skills that it would have had are left out.
    pub warnings: Faults,
}

/// Where something is being built: with which folder, and inside what.
#[derive(Clone)]
pub(crate) struct Setting<'a> {
    pub(crate) workspace: Option<&'a Workspace>,
    outer: Vec<Subject>,
}

impl<'a> Setting<'a> {
    pub(crate) fn new(workspace: Option<&'a Workspace>) -> Self {
        Self { workspace, outer: Vec::new() }
    }

    pub(crate) fn inside(&self, subject: &Subject) -> Result<Self, Fault> {
        let outer = [&self.outer[..], std::slice::from_ref(subject)].concat();
        let problem = match self.outer.contains(subject) {
            true => "calls itself".to_owned(),
            false if outer.len() > DEEPEST => format!("is nested over {DEEPEST} deep"),
            false => return Ok(Self { workspace: self.workspace, outer }),
        };
        Err(Fault::new(
            format!("{subject} {problem}: {}", text::list(outer)),
            "take one of them out of the one before it",
        ))
    }
}

impl Harness {
    /// The agent of this name, or else the graph.
    pub fn subject_named(&self, name: &str) -> Result<Subject, Fault> {
        let agent = self.agent_settings(name).map(|_| Subject::Agent(name.to_owned()));
        agent.or_else(|fault| self.config.graph_named(name).map(Subject::Graph).map_err(|_| fault))
    }

    /// Its name in the config, if it has one.
    pub fn name_of(&self, subject: &Subject) -> Option<String> {
        match subject {
            Subject::Agent(name) => Some(name.clone()),
            Subject::Graph(file) => self
                .config
                .graphs()
                .find(|(_, known, _)| known == file)
                .map(|(name, ..)| name.clone()),
            Subject::Call(_) => None,
        }
    }

    pub(crate) async fn brake_on(
        &self,
        subject: &Subject,
    ) -> Result<(Arc<Brakes>, Braked), StoreError> {
        Ok((
            Arc::clone(self.brakes().await?),
            self.name_of(subject).map_or(Braked::Everything, Braked::Agent),
        ))
    }

    pub(crate) fn program<'a>(
        &'a self,
        subject: &'a Subject,
        setting: &'a Setting<'a>,
    ) -> BoxFuture<'a, Result<Arc<Program>, Error>> {
        Box::pin(async move {
            let programs = || self.programs.lock().unwrap_or_else(PoisonError::into_inner);
            let (key, setting) =
                ((subject.clone(), setting.workspace.cloned()), setting.inside(subject)?);
            if let Some(program) = programs().get(&key) {
                return Ok(Arc::clone(program));
            }
            let mut program = match subject {
                Subject::Agent(name) => self.build_agent(name, &setting).await?,
                Subject::Graph(file) => self.build_graph(file, &setting).await?,
                Subject::Call(_) => {
                    return Err(Fault::new(
                        "a single call cannot go on",
                        format!("make it again with `{HOST} call`"),
                    )
                    .into());
                }
            };
            program.equipment.insert(subject.to_string());
            self.loaded.lines().extend(program.equipment.iter().cloned());
            Ok(Arc::clone(programs().entry(key).or_insert(program.into())))
        })
    }
}

impl Program {
    /// Its limits when it is all that a session runs.
    pub(crate) fn allowance(&self) -> (u64, Duration) {
        (
            self.max_tokens.map_or(MAX_TOKENS, NonZeroU64::get),
            self.max_time.map_or(MAX_TIME, |time| time.0),
        )
    }

    /// Refuses a message before it is recorded.
    pub(crate) fn check_input(&self, text: &str) -> Result<(), Fault> {
        match &self.body {
            Body::Loop(_) if text.trim().is_empty() => Err(Fault::new(
                "there is no message",
                "give one as an argument, or on standard input",
            )),
            Body::Loop(_) => Ok(()),
            Body::Graph(graph) => graph
                .definition()
                .input(text)
                .map(drop)
                .map_err(|why| Fault::new(why, "give the input as JSON, in single quotes")),
        }
    }

    /// Takes the session's latest input as far as it can go.
    pub(crate) async fn run(&self, context: &Context) -> Result<Ending, StoreError> {
        let (context, (brakes, name)) =
            (Context { cancel: context.cancel.child_token(), ..context.clone() }, &self.brake);
        brakes.guard(name, &context.cancel, self.run_unbraked(&context)).await
    }

    async fn run_unbraked(&self, context: &Context) -> Result<Ending, StoreError> {
        let graph = match &self.body {
            Body::Loop(agent) => {
                return Ok(agent.run(context).await?.into_ending("the model answered"));
            }
            Body::Graph(graph) => graph,
        };
        // Each input is a run of its own, on fresh state.
        let (runs, input) = context.recorder.state().at(&context.path).fold(
            (0, String::new()),
            |(runs, input), event| match event {
                EventKind::Input { text } => (runs + 1, text.clone()),
                _ => (runs, input),
            },
        );
        let worked = match graph.definition().input(&input) {
            Ok(input) => graph.work(input, &context.at(context.path.step(runs))).await?,
            Err(why) => Worked::error(ErrorKind::InvalidInput, why),
        };
        Ok(worked.into_ending("the graph answered"))
    }

    fn worker(&self) -> &dyn Worker {
        match &self.body {
            Body::Loop(agent) => &**agent,
            Body::Graph(graph) => graph,
        }
    }
}

/// Inside another, it spends that one's budget and time, and any limits of its own hold as well.
#[async_trait]
impl Worker for Program {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        let mut context = self
            .max_time
            .map_or_else(|| context.clone(), |time| context.until(Instant::now() + time.0));
        if let Some(tokens) = self.max_tokens {
            let spent = context.recorder.state().tokens_in(&context.path);
            context.budget = context.budget.share(tokens.get().saturating_sub(spent));
        }
        context.cancel = context.cancel.child_token();
        self.brake
            .0
            .guard(&self.brake.1, &context.cancel, self.worker().work(input, &context))
            .await
    }

    fn is_held_back(&self) -> bool {
        self.brake.0.on(&self.brake.1).is_some()
    }

    fn fingerprint(&self) -> Digest {
        self.worker().fingerprint()
    }
}
