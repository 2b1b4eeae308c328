//! One loop's view of the session: a fold over the events in its scope.

use std::collections::HashSet;

use host_core::{
    Event, EventKind, EventPath, Message, Outcome, Recorder, Reply, Setup, ToolCall, Usage, text,
};

use crate::feedback;

#[derive(Default)]
pub(crate) struct Conversation {
    scope: EventPath,
    events_read: usize,
    pub(crate) messages: Vec<Message>,
    pub(crate) setup: Option<Setup>,
    pub(crate) call_ids: HashSet<String>,
    /// Steps of every run so far, which numbers the next one's path.
    steps: u32,
    /// The calls of the last reply, until all have their outcomes.
    open: Vec<OpenCall>,
    /// The size of the last exchange as the server counted it, and the bytes added since.
    counted_tokens: u64,
    uncounted_bytes: usize,
    pub(crate) run: Run,
}

/// What has happened since the last input.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) steps: u32,
    /// Unusable replies in a row, and what was wrong with the last.
    pub(crate) rejections: u32,
    pub(crate) problem: String,
    /// Steps in a row that made the same calls and got the same results.
    pub(crate) repeats: u32,
    pub(crate) limit: Option<String>,
    pub(crate) has_had_last_turn: bool,
    pub(crate) answer: Option<String>,
    finished: Vec<(ToolCall, Outcome)>,
    /// Where the last step's calls begin in `finished`.
    last_step: usize,
}

struct OpenCall {
    path: EventPath,
    call: ToolCall,
    outcome: Option<Outcome>,
}

impl Conversation {
    pub(crate) fn new(scope: EventPath) -> Self {
        Self { scope, ..Self::default() }
    }

    pub(crate) fn catch_up(&mut self, recorder: &Recorder) {
        let state = recorder.state();
        state.events[self.events_read..].iter().for_each(|event| self.apply(event));
        self.events_read = state.events.len();
    }

    pub(crate) fn next_step(&self) -> EventPath {
        self.scope.step(self.steps + 1)
    }

    /// The last reply's calls that have no outcome yet, in order.
    pub(crate) fn pending(&self) -> impl Iterator<Item = (&EventPath, &ToolCall)> {
        self.open.iter().filter(|open| open.outcome.is_none()).map(|open| (&open.path, &open.call))
    }

    /// About how many tokens the next request holds.
    pub(crate) fn estimated_tokens(&self) -> u64 {
        self.counted_tokens.saturating_add(Usage::estimate(self.uncounted_bytes))
    }

    fn apply(&mut self, event: &Event) {
        match (&event.kind, event.path.depth_in(&self.scope)) {
            (EventKind::Resumed, _) => self.run.rejections = 0,
            (EventKind::Input { text }, Some(0)) => {
                self.close_step();
                self.run = Run::default();
                self.tell(text.clone());
            }
            (EventKind::Configured(setup), Some(0)) => self.setup = Some(setup.clone()),
            (EventKind::LimitReached { reason }, Some(0)) => {
                self.run.limit = Some(reason.clone());
                self.tell(feedback::last_turn(reason));
            }
            (EventKind::Replied { reply, usage }, Some(1)) => {
                self.add_reply(reply, *usage);
                self.run.rejections = 0;
                self.run.answer = reply.calls.is_empty().then(|| reply.text.clone());
                let calls = reply.calls.iter().cloned().enumerate();
                let open = calls.map(|(index, call)| OpenCall {
                    path: event.path.call(index),
                    call,
                    outcome: None,
                });
                self.open = open.collect();
            }
            (EventKind::Rejected { reply, problem, usage }, Some(1)) => {
                self.reject(reply, problem, *usage)
            }
            (EventKind::Finished { outcome, .. }, Some(2)) => {
                if let Some(open) = self.open.iter_mut().find(|open| open.path == event.path) {
                    open.outcome = Some(outcome.clone());
                }
                if self.pending().next().is_none() {
                    self.close_step();
                }
            }
            _ => {}
        }
    }

    fn add_reply(&mut self, reply: &Reply, usage: Usage) {
        self.steps += 1;
        self.run.steps += 1;
        self.run.has_had_last_turn = self.run.limit.is_some();
        if usage.total() > 0 {
            (self.counted_tokens, self.uncounted_bytes) = (usage.total(), 0);
        }
        self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
        if !reply.text.is_empty() || !reply.calls.is_empty() {
            self.messages.push(Message::Assistant(reply.clone()));
        }
    }

    fn reject(&mut self, reply: &Reply, problem: &str, usage: Usage) {
        self.add_reply(reply, usage);
        self.run.rejections += 1;
        self.run.problem = problem.to_owned();
        if reply.calls.is_empty() {
            self.tell(feedback::rejection(problem));
        }
        reply.calls.iter().for_each(|call| self.add_result(call, feedback::rejection(problem)));
    }

    /// Gives every open call exactly one result, as the APIs require, whether or not it ran.
    fn close_step(&mut self) {
        if self.open.is_empty() {
            return;
        }
        let this_step = self.run.finished.len();
        for OpenCall { call, outcome, .. } in std::mem::take(&mut self.open) {
            self.add_result(
                &call,
                outcome.as_ref().map_or(feedback::NOT_RUN.to_owned(), feedback::outcome),
            );
            self.run.finished.extend(outcome.map(|outcome| (call, outcome)));
        }
        let substance = |range: std::ops::Range<usize>| {
            self.run.finished[range]
                .iter()
                .map(|(call, outcome)| (&call.tool, &call.arguments, outcome))
        };
        let is_repeat = substance(self.run.last_step..this_step)
            .eq(substance(this_step..self.run.finished.len()));
        self.run.repeats = if is_repeat { self.run.repeats + 1 } else { 1 };
        self.run.last_step = this_step;
    }

    fn add_result(&mut self, call: &ToolCall, content: String) {
        self.uncounted_bytes += content.len();
        self.messages.push(Message::ToolResult { call_id: call.id.clone(), content });
    }

    /// Some chat templates refuse two user messages in a row, so those become one.
    fn tell(&mut self, text: String) {
        self.uncounted_bytes += text.len();
        match self.messages.last_mut() {
            Some(Message::User(earlier)) => earlier.extend(["\n\n", &text]),
            Some(_) | None => self.messages.push(Message::User(text)),
        }
    }
}

impl Run {
    /// The host's own account, for when the model can give none.
    pub(crate) fn account(&self) -> String {
        const MOST_LISTED: usize = 30;

        let made = text::count(self.finished.len(), "tool call");
        let mut lines = vec![format!("The run stopped before an answer, after {made}.")];
        let listed = &self.finished[self.finished.len().saturating_sub(MOST_LISTED)..];
        for (call, outcome) in listed {
            let result = feedback::outcome(outcome);
            let result = text::clip(&result, 400).replace('\n', " ");
            lines.push(format!(
                "- {} {}: {result}",
                call.tool,
                text::clip(call.arguments.as_str(), 200)
            ));
        }
        lines.join("\n")
    }
}
