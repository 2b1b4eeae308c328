//! One step's request, and the event that comes of it.

use std::sync::Arc;

use host_core::{
    Context, EventKind, EventPath, Halt, ModelError, Reply, Request, Shares, StoreError, Tape,
    ToolSpec, Usage,
};

use crate::Loop;
use crate::conversation::Conversation;
use crate::economy::Frame;
use crate::route::Audience;
use crate::translate::{Rejection, Translator};

const MOST_OVERFLOWS: u32 = 6;

impl Loop {
    /// Records one move: room made for the request, a reply to act on, or one to correct. The inner error
    /// names the model that had the last word.
    pub(crate) async fn ask(
        &self,
        conversation: &Conversation,
        frame: &Frame,
        context: &Context,
    ) -> Result<Result<(), (String, Halt)>, StoreError> {
        let (first, shares) = (&self.route(conversation).first.name, frame.shares(conversation));
        let context = context.at(conversation.next_step());
        match self.make_room(conversation, shares, &context).await? {
            Err(halt) => return Ok(Err((first.clone(), halt))),
            Ok(true) if context.is_out_of_time()? => {
                return Ok(Err((first.clone(), Halt::OutOfTime)));
            }
            Ok(true) => return Ok(Ok(())),
            Ok(false) => {}
        }

        let tokens = conversation.tokens_in(shares).max(Usage::estimate(shares.total()));
        if let Err(overflow) = crate::window::require_fit(tokens, self.window(conversation)) {
            return Ok(Err((first.clone(), overflow)));
        }
        frame.news(conversation).map_or(Ok(()), |framed| context.stage(framed))?;
        let event = match context.recorder.tape() {
            Some(tape) => self.recall_reply(tape, conversation, shares, &context.path).await,
            None => self.request(conversation, frame, shares, &context).await?,
        };
        let halted = match &event {
            EventKind::Unanswered { model, halt: Halt::Cancelled } => {
                return Ok(Err((model.clone(), Halt::Cancelled)));
            }
            EventKind::Unanswered { model, halt } => Err((model.clone(), halt.clone())),
            _ => Ok(()),
        };
        context.stage(event).map(|()| halted)
    }

    async fn request(
        &self,
        conversation: &Conversation,
        frame: &Frame,
        shares: Shares,
        context: &Context,
    ) -> Result<EventKind, StoreError> {
        let request = Request {
            instructions: &frame.instructions,
            messages: conversation.history.messages(),
            tools: &frame.tools,
            max_output: None,
        };
        let audience = if context.path.depth_in(&EventPath::root()) == Some(1) {
            Audience::Watching
        } else {
            Audience::Nobody
        };
        let (name, replied) = self.route(conversation).ask(&request, audience, context).await?;
        let (run, model) = (&conversation.run, name.to_owned());
        // A request that can be made no smaller is sent once more: llama.cpp's slots share one window.
        let may_fit = run.overflows == 0
            || (run.overflows < MOST_OVERFLOWS
                && run.overflowed_at.is_some_and(|bytes| shares.total() < bytes));
        Ok(match replied {
            Ok(draft) => {
                let (usage, specs) =
                    (draft.usage, if frame.tools.is_empty() { &[][..] } else { &self.specs });
                match self.translator(conversation, specs).translate(draft, &context.path) {
                    Ok(reply) => EventKind::Replied { reply, usage, model, shares },
                    Err(Rejection { reply, problem }) => {
                        EventKind::Rejected { reply: *reply, problem, usage, model }
                    }
                }
            }
            Err(Halt::Model(ModelError::Garbled(problem))) => EventKind::Rejected {
                reply: Reply::default(),
                problem,
                usage: Usage::default(),
                model,
            },
            Err(Halt::Model(ModelError::Overflow(cause))) if may_fit => {
                EventKind::Overflowed { bytes: shares.total(), cause }
            }
            Err(halt) => EventKind::Unanswered { model, halt },
        })
    }

    /// The recorded reply, with the size and the model of today's request, so that any change in those shows.
    async fn recall_reply(
        &self,
        tape: &Tape,
        conversation: &Conversation,
        shares: Shares,
        step: &EventPath,
    ) -> EventKind {
        let route = self.route(conversation);
        let today = |model: String| {
            if route.fallbacks.iter().any(|other| other.name == model) {
                model
            } else {
                route.first.name.clone()
            }
        };
        match tape.answer(step).await {
            Some(EventKind::Replied { reply, usage, model, .. }) => {
                EventKind::Replied { reply, usage, model: today(model), shares }
            }
            Some(
                failed @ (EventKind::Rejected { .. }
                | EventKind::Overflowed { .. }
                | EventKind::Unanswered { .. }),
            ) => failed,
            _ => EventKind::Unanswered { model: route.first.name.clone(), halt: Halt::Cancelled },
        }
    }

    pub(crate) fn translator<'a>(
        &'a self,
        conversation: &'a Conversation,
        tools: &'a [Arc<ToolSpec>],
    ) -> Translator<'a> {
        let history = self.aids.is_some().then_some(&conversation.history);
        Translator {
            tools,
            output_schema: self.output_schema.as_ref(),
            used_ids: &conversation.call_ids,
            history,
        }
    }
}
