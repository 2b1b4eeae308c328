//! What has happened since the last input.

use std::hash::{DefaultHasher, Hash, Hasher};

use host_core::{Outcome, ToolCall, text};

use crate::feedback;

/// The steps that make the same calls, with the same results, this many times over are the last.
pub(crate) const MOST_REPEATS: usize = 4;

/// A model may also go round between this many different steps.
const LONGEST_ROUND: usize = 3;

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) steps: u32,
    /// Unusable replies in a row since the session was last resumed, and what was wrong with the last.
    pub(crate) rejections: usize,
    pub(crate) problem: String,
    /// All unusable replies. Each moves the run up a tier.
    pub(crate) escalations: usize,
    /// Requests in a row that did not fit, and the bytes of the smallest that did not.
    pub(crate) overflows: u32,
    pub(crate) overflowed_at: Option<usize>,
    pub(crate) limit: Option<String>,
    pub(crate) has_had_last_turn: bool,
    pub(crate) answer: Option<String>,
    finished: Vec<(ToolCall, Outcome)>,
    /// Of each step's calls and results.
    fingerprints: Vec<u64>,
}

impl Run {
    pub(crate) fn add_step(&mut self, calls: Vec<(ToolCall, Outcome)>) {
        let mut hasher = DefaultHasher::new();
        for (call, outcome) in &calls {
            let said = match outcome {
                Outcome::Value(value) => value.as_str(),
                Outcome::NoMatch(what) => what,
                Outcome::Error(error) => &error.message,
            };
            (&call.tool, call.arguments.as_str(), outcome.label(), said).hash(&mut hasher);
        }
        self.fingerprints.push(hasher.finish());
        self.finished.extend(calls);
    }

    pub(crate) fn is_going_round(&self) -> bool {
        (1..=LONGEST_ROUND).any(|length| {
            let rounds: Vec<_> =
                self.fingerprints.rchunks_exact(length).take(MOST_REPEATS).collect();
            rounds.len() == MOST_REPEATS && rounds.iter().all(|round| *round == rounds[0])
        })
    }

    /// The host's own account, for when the model can give none.
    pub(crate) fn account(&self) -> String {
        const MOST_LISTED: usize = 30;

        let made = text::count(self.finished.len(), "tool call");
        let mut lines = vec![format!("The run stopped before an answer, after {made}.")];
        for (call, outcome) in &self.finished[self.finished.len().saturating_sub(MOST_LISTED)..] {
            let result = text::clip(&feedback::outcome(outcome), 400).replace('\n', " ");
            lines.push(format!(
                "- {} {}: {result}",
                call.tool,
                text::clip(call.arguments.as_str(), 200)
            ));
        }
        lines.join("\n")
    }
}
