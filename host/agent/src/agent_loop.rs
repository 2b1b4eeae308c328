use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use host_context::{History, Shelf, slim};
use host_core::{
    Called, Context, Digest, Effect, ErrorKind, EventKind, Halt, Json, ModelError, Offer, Outcome,
    Schema, Setup, Shares, Span, StoreError, ToolCall, ToolSpec, Tools, Worked, Worker, text,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::built_in::{Aids, BuiltIn};
use crate::conversation::Conversation;
use crate::economy::Frame;
use crate::route::Route;
use crate::run::MOST_REPEATS;

/// An unusable reply is asked for again twice.
const MOST_REJECTIONS: usize = 3;

const TIME_IS_UP: &str = "the limit on time is reached";

/// All that a loop is made of.
pub struct Blueprint {
    pub route: Route,
    /// Stronger models, in order. Each unusable reply moves a run to the next.
    pub tiers_above: Vec<Route>,
    pub summariser: Route,
    pub instructions: String,
    pub output_schema: Option<Schema>,
    pub tools: Arc<dyn Tools>,
    pub aids: Option<Aids>,
    pub limits: LoopLimits,
}

/// The limits on a run's tokens and time are the [`Context`]'s.
#[derive(Clone, Copy, Debug)]
pub struct LoopLimits {
    pub max_steps: u32,
    /// For a request with its retries, and the calls of its reply.
    pub step_timeout: Span,
    /// In tokens: see [`host_context::Room::budget`].
    pub context_budget: u64,
}

pub struct Loop {
    route: Route,
    tiers_above: Vec<Route>,
    pub(crate) summariser: Route,
    pub(crate) output_schema: Option<Schema>,
    tools: Arc<dyn Tools>,
    /// Those of `tools`, and then the built-in ones.
    pub(crate) specs: Vec<Arc<ToolSpec>>,
    pub(crate) shelf: Shelf,
    pub(crate) built_in: Vec<Offer>,
    pub(crate) aids: Option<Aids>,
    pub(crate) setup: Setup,
    pub(crate) limits: LoopLimits,
}

impl Loop {
    pub fn new(blueprint: Blueprint) -> serde_json::Result<Self> {
        let Blueprint {
            route,
            tiers_above,
            summariser,
            mut instructions,
            output_schema,
            tools,
            aids,
            limits,
        } = blueprint;
        if let Some(schema) = &output_schema {
            instructions += &format!(
                "\n\nGive your final answer as nothing but JSON that fits this schema: {}",
                schema.value()
            );
        }
        let setup = Setup {
            model: route.first.id.clone(),
            extra_body: route.first.extra_body,
            instructions: instructions.trim_start().to_owned(),
            tools: Json::from_serialize(&tools.specs())?,
            largest_result: aids.as_ref().map_or(0, |aids| aids.largest_result.0),
        };
        let own = aids.as_ref().map(Aids::specs).unwrap_or_default();
        let (shelf, built_in) =
            (Shelf::new(tools.specs()), own.iter().map(|spec| slim(spec)).collect());
        let specs = [tools.specs(), &own].concat();
        Ok(Self {
            route,
            tiers_above,
            summariser,
            output_schema,
            tools,
            specs,
            shelf,
            built_in,
            aids,
            setup,
            limits,
        })
    }

    /// Takes the conversation at `context.path` as far as it can go.
    pub async fn run(&self, context: &Context) -> Result<Worked, StoreError> {
        let history = History::new(self.aids.as_ref().map(|aids| aids.largest_result.0));
        let mut conversation = Conversation::new(context.path.clone(), history);
        conversation.catch_up(&context.recorder);
        if conversation.setup.as_ref() != Some(&self.setup) {
            context.stage(EventKind::Configured(self.setup.clone()))?;
        }
        self.read_memory(&conversation, context).await?;
        // A tenth of the time is kept for the last turn.
        let working = context.until(
            context.deadline - context.deadline.saturating_duration_since(Instant::now()) / 10,
        );
        let new_step = || working.until(Instant::now() + self.limits.step_timeout.0);
        let mut step = new_step();
        loop {
            conversation.catch_up(&context.recorder);
            let run = &conversation.run;
            let ending = if let Some(answer) = &run.answer {
                Some(match &run.limit {
                    Some(reason) => partial(answer.clone(), reason),
                    None => Worked::value(Value::from(answer.as_str())),
                })
            } else if context.is_interrupted() {
                Some(Worked::Cancelled)
            } else if let Some(reason) = &run.limit {
                self.wrap_up(&conversation, reason, context).await?
            } else if conversation.pending().next().is_some() {
                self.make_calls(&conversation, &step).await?
            } else {
                step = new_step();
                self.step(&conversation, &step, &working).await?
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    pub(crate) fn route(&self, conversation: &Conversation) -> &Route {
        self.tiers_above
            .iter()
            .take(conversation.run.escalations)
            .next_back()
            .unwrap_or(&self.route)
    }

    /// Tells the model the user's facts, if they are not what it was last told.
    async fn read_memory(
        &self,
        conversation: &Conversation,
        context: &Context,
    ) -> Result<(), StoreError> {
        let memory = self.aids.as_ref().and_then(|aids| aids.memory.as_ref());
        let facts = match (memory, context.recorder.tape()) {
            (None, _) => Default::default(),
            (Some(memory), None) => memory.facts(&context.user).await?,
            (Some(_), Some(tape)) => match tape.due(&context.path) {
                Some(EventKind::Remembered(facts)) => facts,
                _ => return Ok(()),
            },
        };
        let told = |event: &host_core::Event| {
            if let EventKind::Remembered(told) = &event.kind { Some(*told == facts) } else { None }
        };
        if context
            .recorder
            .state()
            .within(&conversation.scope)
            .iter()
            .rev()
            .find_map(told)
            .unwrap_or(facts.is_empty())
        {
            Ok(())
        } else {
            context.stage(EventKind::Remembered(facts))
        }
    }

    fn limit_reached(
        &self,
        conversation: &Conversation,
        shares: Shares,
        working: &Context,
    ) -> Result<Option<String>, StoreError> {
        let run = &conversation.run;
        // One more step must leave enough for a last turn of about the same size.
        let requests = if run.steps == 0 { 1 } else { 2 };
        Ok(if run.steps >= self.limits.max_steps {
            Some(format!(
                "the limit of {} is reached",
                text::count(self.limits.max_steps as usize, "step")
            ))
        } else if run.is_going_round() {
            Some(format!("the same call gave the same result {MOST_REPEATS} times in a row"))
        } else if working.budget.left() < conversation.tokens_in(shares).saturating_mul(requests) {
            Some("the limit on tokens is reached".to_owned())
        } else {
            working.is_out_of_time()?.then(|| TIME_IS_UP.to_owned())
        })
    }

    async fn step(
        &self,
        conversation: &Conversation,
        step: &Context,
        working: &Context,
    ) -> Result<Option<Worked>, StoreError> {
        let (run, frame) = (&conversation.run, self.frame(conversation));
        let failed = |kind, why: String| {
            Some(Worked::error(kind, format!("{}: {why}", conversation.next_step())))
        };
        if run.rejections >= MOST_REJECTIONS {
            return Ok(failed(
                ErrorKind::Failed,
                format!(
                    "the model's last {MOST_REJECTIONS} replies could not be used: {}",
                    run.problem
                ),
            ));
        }
        if let Some(reason) =
            self.limit_reached(conversation, frame.shares(conversation), working)?
        {
            return step.stage(EventKind::LimitReached { reason }).map(|()| None);
        }
        Ok(match self.ask(conversation, &frame, step).await? {
            Ok(()) => None,
            Err((_, Halt::Cancelled)) => Some(Worked::Cancelled),
            Err((_, halt @ (Halt::OutOfTokens | Halt::OutOfTime))) => {
                let reason = match halt {
                    Halt::OutOfTime if working.is_out_of_time()? => TIME_IS_UP.to_owned(),
                    Halt::OutOfTime => {
                        format!("a step took over its limit of {}", self.limits.step_timeout)
                    }
                    _ => halt.to_string(),
                };
                step.stage(EventKind::LimitReached { reason }).map(|()| None)?
            }
            Err((_, Halt::Model(error @ ModelError::Overflow(_)))) if run.steps > 0 => {
                Some(partial(run.account(), &error.to_string()))
            }
            Err((model, Halt::Model(error))) => {
                let is_away =
                    matches!(error, ModelError::Unavailable { .. } | ModelError::Loading(_));
                failed(
                    if is_away { ErrorKind::Unavailable } else { ErrorKind::Failed },
                    format!("asking model {model}: {error}"),
                )
            }
        })
    }

    /// Gives the model one last turn with no tools. If nothing comes of it, the host answers.
    async fn wrap_up(
        &self,
        conversation: &Conversation,
        reason: &str,
        context: &Context,
    ) -> Result<Option<Worked>, StoreError> {
        let (run, frame) =
            (&conversation.run, Frame { tools: Vec::new(), ..self.frame(conversation) });
        let is_paid_for =
            context.budget.left() >= conversation.tokens_in(frame.shares(conversation));
        let context = context.until(Instant::now() + self.limits.step_timeout.0);
        if !run.has_had_last_turn && is_paid_for {
            match self.ask(conversation, &frame, &context).await? {
                Ok(()) => return Ok(None),
                Err((_, Halt::Cancelled)) => return Ok(Some(Worked::Cancelled)),
                Err((_, Halt::OutOfTime | Halt::OutOfTokens | Halt::Model(_))) => {}
            }
        }
        Ok(Some(partial(run.account(), reason)))
    }

    /// Makes the next call, or all of the next run of `read` calls side by side.
    async fn make_calls(
        &self,
        conversation: &Conversation,
        context: &Context,
    ) -> Result<Option<Worked>, StoreError> {
        let only_reads = |call: &ToolCall| {
            self.specs.iter().any(|spec| spec.name == call.tool && spec.effect == Effect::Read)
        };
        let reads = conversation.pending().take_while(|(_, call)| only_reads(call)).count();
        let (mut batch, began) = (Vec::new(), context.recorder.state().length);
        for (path, call) in conversation.pending().take(reads.max(1)) {
            batch.push(self.make_call(conversation, call, context.at(path.clone())));
        }
        let called = join_all(batch).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        if let Some(Called::Blocked(why)) =
            called.iter().find(|called| matches!(called, Called::Blocked(_)))
        {
            return Ok(Some(Worked::Blocked(why.clone())));
        }
        // A subagent may have changed a fact.
        if context.recorder.state().remembered_at >= Some(began) {
            self.read_memory(conversation, context).await?;
        }
        Ok(match called.contains(&Called::Waiting) {
            true => Some(Worked::Waiting),
            false => called.contains(&Called::Cancelled).then_some(Worked::Cancelled),
        })
    }

    async fn make_call(
        &self,
        conversation: &Conversation,
        call: &ToolCall,
        context: Context,
    ) -> Result<Called, StoreError> {
        let Some((aids, own)) = self.aids.as_ref().zip(BuiltIn::of(call)) else {
            return match self.translator(conversation, &self.specs).expanded(call) {
                Ok(arguments) => self.tools.call(&call.tool, &arguments, &context).await,
                Err(why) => Ok(Called::Blocked(format!(
                    "the arguments of {} cannot be made: {why}",
                    call.tool
                ))),
            };
        };
        let changes_memory = matches!(own, BuiltIn::Remember(_));
        let ceiling =
            self.room(conversation, self.frame(conversation).shares(conversation)).ceiling;
        let room =
            (aids.largest_result.0 / 4 * 3).min(ceiling.map_or(usize::MAX, |bytes| bytes / 3));
        let outcome = match context.recorder.tape().filter(|_| changes_memory) {
            Some(tape) => {
                self.read_memory(conversation, &context).await?;
                let Some(EventKind::Finished { outcome, .. }) = tape.next(&context.path) else {
                    return Ok(Called::Cancelled);
                };
                outcome
            }
            None => aids.call(own, self.tools.specs(), conversation, room, &context).await?,
        };
        if changes_memory {
            self.read_memory(conversation, &context).await?;
        }
        context.stage(EventKind::Finished { outcome: outcome.clone(), requests: Vec::new() })?;
        Ok(Called::Finished(outcome))
    }
}

/// As a graph's node or another loop's tool: one input, and its answer.
#[async_trait]
impl Worker for Loop {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        if context.recorder.state().within(&context.path).is_empty() {
            context.stage(EventKind::Input { text: text::plain(input) })?;
        }
        let worked = self.run(context).await?;
        // What runs beside it may wait long before it stores anything.
        context.recorder.flush().await?;
        Ok(match worked {
            Worked::Finished(Outcome::Value(answer))
                if self.output_schema.is_some()
                    && let Ok(checked) = answer.plain().parse::<Json>() =>
            {
                Worked::value(checked)
            }
            worked => worked,
        })
    }

    fn fingerprint(&self) -> Digest {
        let routes = self.tiers_above.iter().chain([&self.route]);
        let models = routes
            .flat_map(|route| route.fallbacks.iter().chain([&route.first]))
            .map(|model| model.fingerprint);
        Digest::of_json(json!([self.setup, models.collect::<Vec<_>>()]))
    }
}

fn partial(answer: String, reason: &str) -> Worked {
    Worked::Partial { answer, reason: reason.to_owned() }
}
