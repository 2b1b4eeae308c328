use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use host_core::{
    Called, Context, Draft, Effect, Ending, EventKind, EventPath, Json, Model, ModelError, Reply,
    Request, Setup, Status, StoreError, ToolCall, ToolSpec, Tools, Usage, text,
};
use tokio::time::timeout_at;

use crate::conversation::Conversation;
use crate::translate::{Rejection, Visible, translate};

/// The step that makes the same calls, with the same results, this many times in a row is the last.
const MOST_REPEATS: u32 = 4;

/// An unusable reply is asked for again twice.
const MOST_REJECTIONS: u32 = 3;

pub struct Loop {
    model: Arc<dyn Model>,
    tools: Arc<dyn Tools>,
    setup: Setup,
    limits: LoopLimits,
}

/// The limits on tokens and on time are the [`Context`]'s.
#[derive(Clone, Copy, Debug)]
pub struct LoopLimits {
    pub max_steps: u32,
    /// Kept back from the deadline for the last turn.
    pub time_reserve: Duration,
    /// In tokens.
    pub context_window: Option<u64>,
}

/// Why a request to the model came to nothing.
enum Halt {
    Cancelled,
    OutOfTime,
    Model(ModelError),
}

impl Loop {
    pub fn new(
        model: Arc<dyn Model>,
        model_name: String,
        instructions: String,
        tools: Arc<dyn Tools>,
        limits: LoopLimits,
    ) -> serde_json::Result<Self> {
        let setup =
            Setup { model: model_name, instructions, tools: Json::from_serialize(&tools.specs())? };
        Ok(Self { model, tools, setup, limits })
    }

    /// Takes the conversation at `context.path` as far as it can go.
    pub async fn run(&self, context: &Context) -> Result<Ending, StoreError> {
        let mut conversation = Conversation::new(context.path.clone());
        conversation.catch_up(&context.recorder);
        if conversation.setup.as_ref() != Some(&self.setup) {
            context.record(EventKind::Configured(self.setup.clone())).await?;
        }
        let working =
            Context { deadline: context.deadline - self.limits.time_reserve, ..context.clone() };
        loop {
            conversation.catch_up(&context.recorder);
            let run = &conversation.run;
            let ending = if let Some(reason) = &run.limit {
                self.wrap_up(&conversation, reason, context).await?
            } else if let Some(answer) = &run.answer {
                Some(Ending {
                    status: Status::Done,
                    answer: Some(answer.clone()),
                    reason: "the model answered".into(),
                })
            } else if context.cancel.is_cancelled() {
                Some(cancelled())
            } else if conversation.pending().next().is_some() {
                self.make_calls(&conversation, &working).await?
            } else if run.rejections >= MOST_REJECTIONS {
                let reason = format!(
                    "the model's last {MOST_REJECTIONS} replies could not be used: {}",
                    run.problem
                );
                Some(Ending::without_answer(Status::Failed, reason))
            } else if let Some(reason) = self.limit_reached(&conversation, &working) {
                context.record(EventKind::LimitReached { reason }).await?;
                None
            } else {
                self.step(&conversation, &working).await?
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    fn limit_reached(&self, conversation: &Conversation, context: &Context) -> Option<String> {
        let run = &conversation.run;
        // One more step must leave enough for a last turn of about the same size.
        let requests = if run.steps == 0 { 1 } else { 2 };
        if run.steps >= self.limits.max_steps {
            Some(format!(
                "the limit of {} is reached",
                text::count(self.limits.max_steps as usize, "step")
            ))
        } else if run.repeats >= MOST_REPEATS {
            Some(format!("the same call gave the same result {MOST_REPEATS} times in a row"))
        } else if context.budget.left() < conversation.estimated_tokens().saturating_mul(requests) {
            Some("the limit on tokens is reached".to_owned())
        } else if context.deadline <= tokio::time::Instant::now() {
            Some("the limit on time is reached".to_owned())
        } else {
            None
        }
    }

    async fn step(
        &self,
        conversation: &Conversation,
        context: &Context,
    ) -> Result<Option<Ending>, StoreError> {
        Ok(match self.ask(conversation, self.tools.specs(), context).await? {
            // Time running out is a limit like the others, and is met as one.
            Ok(()) | Err(Halt::OutOfTime) => None,
            Err(Halt::Cancelled) => Some(cancelled()),
            Err(Halt::Model(error @ ModelError::Overflow(_))) if conversation.run.steps > 0 => {
                Some(partial(conversation.run.account(), &error.to_string()))
            }
            Err(Halt::Model(error)) => {
                let reason = format!(
                    "{}, asking model {}: {error}",
                    conversation.next_step(),
                    self.setup.model
                );
                Some(Ending::without_answer(Status::Failed, reason))
            }
        })
    }

    /// Gives the model one last turn with no tools. If nothing comes of it, the host answers.
    async fn wrap_up(
        &self,
        conversation: &Conversation,
        reason: &str,
        context: &Context,
    ) -> Result<Option<Ending>, StoreError> {
        let run = &conversation.run;
        if let Some(answer) = &run.answer {
            return Ok(Some(partial(answer.clone(), reason)));
        }
        let can_ask =
            !run.has_had_last_turn && context.budget.left() >= conversation.estimated_tokens();
        Ok(match can_ask {
            true => match self.ask(conversation, &[], context).await? {
                Ok(()) => None,
                Err(Halt::Cancelled) => Some(cancelled()),
                Err(Halt::OutOfTime | Halt::Model(_)) => Some(partial(run.account(), reason)),
            },
            false => Some(partial(run.account(), reason)),
        })
    }

    /// Sends the conversation, and records the reply as one to act on or as one to correct.
    async fn ask(
        &self,
        conversation: &Conversation,
        tools: &[Arc<ToolSpec>],
        context: &Context,
    ) -> Result<Result<(), Halt>, StoreError> {
        let context = context.at(conversation.next_step());
        let event = match self.request(conversation, tools, &context).await {
            Ok(draft) => {
                let usage = draft.usage;
                match translate(draft, tools, &conversation.call_ids, &context.path) {
                    Ok(reply) => EventKind::Replied { reply, usage },
                    Err(Rejection { reply, problem }) => {
                        EventKind::Rejected { reply: *reply, problem, usage }
                    }
                }
            }
            Err(Halt::Model(ModelError::Garbled(problem))) => {
                EventKind::Rejected { reply: Reply::default(), problem, usage: Usage::default() }
            }
            Err(halt) => return Ok(Err(halt)),
        };
        context.budget.spend(event.usage().total());
        context.record(event).await.map(Ok)
    }

    async fn request(
        &self,
        conversation: &Conversation,
        tools: &[Arc<ToolSpec>],
        context: &Context,
    ) -> Result<Draft, Halt> {
        let tokens = conversation.estimated_tokens();
        // Some servers cut a prompt that is too long, and say nothing.
        if let Some(window) = self.limits.context_window.filter(|&window| tokens > window) {
            return Err(Halt::Model(ModelError::Overflow(format!(
                "about {tokens} tokens, of {window}"
            ))));
        }
        let request = Request {
            instructions: &self.setup.instructions,
            messages: &conversation.messages,
            tools,
            max_output: None,
        };
        let mut visible = Visible::default();
        let mut on_text = |piece: &str| {
            visible.push(piece, |shown| context.recorder.observer().text(&context.path, shown))
        };
        let replying = timeout_at(context.deadline, self.model.complete(&request, &mut on_text));
        let reply = context.cancel.run_until_cancelled(replying).await.ok_or(Halt::Cancelled)?;
        reply.map_err(|_| Halt::OutOfTime)?.map_err(Halt::Model)
    }

    /// Makes the next call, or all of the next run of `read` calls side by side.
    async fn make_calls(
        &self,
        conversation: &Conversation,
        context: &Context,
    ) -> Result<Option<Ending>, StoreError> {
        let reads = conversation.pending().take_while(|(_, call)| self.only_reads(call)).count();
        let make = async |(path, call): (&EventPath, &ToolCall)| {
            self.tools.call(&call.tool, &call.arguments, &context.at(path.clone())).await
        };
        let batch: Vec<_> = conversation.pending().take(reads.max(1)).map(make).collect();
        let called = join_all(batch).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(if called.contains(&Called::Waiting) {
            Some(Ending::without_answer(Status::Waiting, "a person must answer"))
        } else {
            called.contains(&Called::Cancelled).then(cancelled)
        })
    }

    fn only_reads(&self, call: &ToolCall) -> bool {
        self.tools.specs().iter().any(|spec| spec.name == call.tool && spec.effect == Effect::Read)
    }
}

fn cancelled() -> Ending {
    Ending::without_answer(Status::Cancelled, "it was cancelled")
}

fn partial(answer: String, reason: &str) -> Ending {
    Ending { status: Status::Partial, answer: Some(answer), reason: reason.to_owned() }
}
