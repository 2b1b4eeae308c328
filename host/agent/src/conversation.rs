//! One loop's view of the session: a fold over the events in its scope.

use std::collections::HashSet;

use host_context::History;
use host_core::{
    Effect, Event, EventKind, EventPath, Facts, Json, Outcome, Recorder, Reply, Setup, Speech,
    ToolCall, ToolName, Usage,
};

use crate::built_in::{BuiltIn, Remember};
use crate::feedback;
use crate::run::Run;

/// Loading one more tool than this takes the oldest off the offer.
const MOST_LOADED: usize = 24;

#[derive(Default)]
pub(crate) struct Conversation {
    pub(crate) scope: EventPath,
    events_read: usize,
    pub(crate) history: History,
    pub(crate) setup: Option<Setup>,
    /// The instructions and the offers of the last request.
    pub(crate) framed: Option<(Json, Json)>,
    pub(crate) call_ids: HashSet<String>,
    /// Steps of every run so far, which numbers the next one's path.
    pub(crate) steps: u32,
    /// The calls of the last reply, until all have their outcomes.
    open: Vec<OpenCall>,
    pub(crate) facts: Facts,
    pub(crate) notes: Facts,
    /// The tools that the model has asked to be told of.
    pub(crate) loaded: Vec<ToolName>,
    pub(crate) window: Option<u64>,
    /// The last request as the server counted it, and its bytes.
    pub(crate) gauge: Option<(u64, usize)>,
    /// The step at which a summary last failed, unless one has been made since.
    pub(crate) summary_failed_at: Option<u32>,
    pub(crate) run: Run,
}

struct OpenCall {
    path: EventPath,
    call: ToolCall,
    /// It can change something, and has begun.
    is_in_doubt: bool,
    outcome: Option<Outcome>,
}

impl Conversation {
    pub(crate) fn new(scope: EventPath, history: History) -> Self {
        Self { scope, history, ..Self::default() }
    }

    pub(crate) fn catch_up(&mut self, recorder: &Recorder) {
        let state = recorder.state();
        let events = state.within(&self.scope);
        for event in &events[self.events_read..] {
            self.apply(event);
            if event.sequence < state.resumed_at {
                (self.run.rejections, self.run.overflows) = (0, 0);
            }
        }
        self.events_read = events.len();
        drop(state);
        self.history.render();
    }

    pub(crate) fn next_step(&self) -> EventPath {
        self.scope.step(self.steps + 1)
    }

    /// The last reply's calls that have no outcome yet, in order.
    pub(crate) fn pending(&self) -> impl Iterator<Item = (&EventPath, &ToolCall)> {
        self.open.iter().filter(|open| open.outcome.is_none()).map(|open| (&open.path, &open.call))
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Input { text } => {
                self.close_step();
                self.run = Run::default();
                self.history.add_input(self.steps + 1, text.clone());
            }
            EventKind::Configured(setup) => self.setup = Some(setup.clone()),
            EventKind::Framed { instructions, tools } => {
                self.framed = Some((instructions.clone(), tools.clone()))
            }
            EventKind::Imported(speeches) => {
                for speech in speeches.iter().cloned() {
                    match speech {
                        Speech::User(text) => self.history.add_input(self.steps + 1, text),
                        Speech::Assistant(text) => {
                            self.add_reply(&Reply { text, ..Reply::default() })
                        }
                    }
                }
            }
            EventKind::LimitReached { reason } => {
                self.run.limit = Some(reason.clone());
                self.history.add_remark(feedback::last_turn(reason));
            }
            EventKind::Replied { reply, usage, shares, .. } => {
                self.add_reply(reply);
                self.measure(*usage, shares.total());
                self.run.rejections = 0;
                self.run.answer = reply.calls.is_empty().then(|| reply.text.clone());
                let open = |(index, call): (usize, &ToolCall)| OpenCall {
                    path: event.path.call(index),
                    call: call.clone(),
                    is_in_doubt: false,
                    outcome: None,
                };
                self.open = reply.calls.iter().enumerate().map(open).collect();
            }
            EventKind::Rejected { reply, problem, .. } => self.reject(reply, problem),
            EventKind::Intent(execution) if execution.effect != Effect::Read => {
                let holds = |open: &&mut OpenCall| event.path.depth_in(&open.path).is_some();
                self.open.iter_mut().filter(holds).for_each(|open| open.is_in_doubt = true);
            }
            EventKind::Finished { outcome, .. } => self.finish_call(&event.path, outcome),
            EventKind::Window { tokens } => self.window = Some(*tokens),
            EventKind::Overflowed { bytes, .. } => {
                self.run.overflows += 1;
                self.run.overflowed_at =
                    Some(self.run.overflowed_at.map_or(*bytes, |earlier| earlier.min(*bytes)));
            }
            EventKind::Shrunk { through, to } => self.history.shrink(*through, *to),
            EventKind::Summarised { through, summary, .. } => {
                self.summary_failed_at = None;
                self.history.summarise(*through, summary.clone(), self.notes.clone());
            }
            EventKind::NotSummarised { .. } => self.summary_failed_at = Some(self.steps),
            EventKind::Remembered(facts) => {
                for (key, old) in std::mem::replace(&mut self.facts, facts.clone()) {
                    if facts.get(&key) != Some(&old) {
                        self.history.outdate_fact(&key, &old, facts.get(&key).map(String::as_str));
                    }
                }
            }
            _ => {}
        }
    }

    fn add_reply(&mut self, reply: &Reply) {
        self.steps += 1;
        self.run.steps += 1;
        self.run.overflows = 0;
        self.run.has_had_last_turn = self.run.limit.is_some();
        self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
        if !reply.text.is_empty() || !reply.calls.is_empty() {
            self.history.add_reply(self.steps, reply.clone());
        }
    }

    fn measure(&mut self, usage: Usage, bytes: usize) {
        if usage.input_tokens > 0 && bytes > 0 {
            self.gauge = Some((usage.input_tokens, bytes));
        }
    }

    fn reject(&mut self, reply: &Reply, problem: &str) {
        self.add_reply(reply);
        self.run.rejections += 1;
        self.run.escalations += 1;
        self.run.problem = problem.to_owned();
        if reply.calls.is_empty() {
            self.history.add_remark(feedback::rejection(problem));
        }
        reply
            .calls
            .iter()
            .for_each(|call| self.history.add_told(call.id.clone(), feedback::rejection(problem)));
    }

    fn finish_call(&mut self, path: &EventPath, outcome: &Outcome) {
        let Some(open) = self.open.iter_mut().find(|open| open.path == *path) else {
            return;
        };
        open.outcome = Some(outcome.clone());
        match (BuiltIn::of(&open.call), outcome) {
            (Some(BuiltIn::Remember(note @ Remember { task: true, .. })), Outcome::Value(_)) => {
                self.note(&note)
            }
            (Some(BuiltIn::Load(load)), Outcome::Value(_)) => {
                load.names
                    .iter()
                    .filter_map(|name| name.parse().ok())
                    .for_each(|name| self.load(name));
            }
            _ => {}
        }
        if self.pending().next().is_none() {
            self.close_step();
        }
    }

    fn note(&mut self, note: &Remember) {
        let (key, new) = (note.key(), note.value());
        let old = match new {
            Some(value) => self.notes.insert(key.clone(), value.to_owned()),
            None => self.notes.remove(&key),
        };
        if let Some(old) = old.filter(|old| Some(old.as_str()) != new) {
            self.history.outdate_note(&key, &old, new);
        }
    }

    fn load(&mut self, name: ToolName) {
        if !self.loaded.contains(&name) {
            self.loaded.push(name);
            self.loaded.drain(..self.loaded.len().saturating_sub(MOST_LOADED));
        }
    }

    /// Gives every open call exactly one result, as the APIs require, whether or not it ran.
    fn close_step(&mut self) {
        if self.open.is_empty() {
            return;
        }
        let mut finished = Vec::new();
        for (index, OpenCall { call, is_in_doubt, outcome, .. }) in
            std::mem::take(&mut self.open).into_iter().enumerate()
        {
            let id = call.id.clone();
            match &outcome {
                // A skill's instructions must stay in sight, which its other files need not.
                Some(Outcome::Value(value)) if !matches!(BuiltIn::of(&call), Some(BuiltIn::Load(load)) if load.names.iter().any(|name| !name.contains('/'))) =>
                {
                    self.history.add_value(id, index, value.clone());
                }
                Some(outcome) => self.history.add_told(id, feedback::outcome(outcome)),
                None if is_in_doubt => self.history.add_told(id, feedback::IN_DOUBT.to_owned()),
                None => self.history.add_told(id, feedback::NOT_FINISHED.to_owned()),
            }
            finished.extend(outcome.map(|outcome| (call, outcome)));
        }
        self.run.add_step(finished);
    }
}
