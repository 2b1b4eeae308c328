//! The part of a reply that can be shown while it is still arriving.

use super::markup::CALL_OPENERS;
use super::prose::{THINK_CLOSE, THOUGHTS};

/// Passes text on, except for reasoning and for whatever may turn out to be a call. What it holds
/// back and proves to be text reaches the watcher with the finished reply.
#[derive(Default)]
pub(crate) struct Visible {
    held: String,
    phase: Phase,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Starting,
    Thinking {
        close: &'static str,
    },
    Speaking,
    Silent,
}

impl Visible {
    pub(crate) fn push(&mut self, piece: &str, mut show: impl FnMut(&str)) {
        self.held += piece;
        while let Some(next) = self.advance(&mut show) {
            self.phase = next;
        }
    }

    /// Deals with what is held, and gives the next phase if this one is over.
    fn advance(&mut self, show: &mut impl FnMut(&str)) -> Option<Phase> {
        let openers = THOUGHTS.map(|(open, _)| open);
        match self.phase {
            Phase::Starting => {
                self.held.drain(..self.held.len() - self.held.trim_start().len());
                if let Some((_, close)) =
                    THOUGHTS.iter().find(|(open, _)| self.held.starts_with(open))
                {
                    Some(Phase::Thinking { close })
                } else if openers.iter().any(|open| open.starts_with(&self.held))
                    || "```".starts_with(&self.held)
                {
                    None
                } else if self.held.starts_with(['{', '[']) || self.held.starts_with("```") {
                    Some(Phase::Silent)
                } else {
                    Some(Phase::Speaking)
                }
            }
            Phase::Thinking { close } => {
                let (start, is_whole) = first_of(&self.held, &[close]);
                self.held.drain(..start + if is_whole { close.len() } else { 0 });
                is_whole.then_some(Phase::Starting)
            }
            Phase::Speaking => {
                let (start, is_whole) =
                    first_of(&self.held, &[&CALL_OPENERS[..], &openers, &[THINK_CLOSE]].concat());
                if start > 0 {
                    show(self.held.drain(..start).as_str());
                }
                is_whole.then_some(Phase::Silent)
            }
            Phase::Silent => {
                self.held.clear();
                None
            }
        }
    }
}

/// Where the first of `tags` starts or may be starting, or else the end, and whether it is all there.
fn first_of(text: &str, tags: &[&str]) -> (usize, bool) {
    let found = text.match_indices(['<', '[']).find_map(|(start, _)| {
        let rest = &text[start..];
        let tag = tags.iter().find(|tag| rest.starts_with(**tag) || tag.starts_with(rest))?;
        Some((start, rest.len() >= tag.len()))
    });
    found.unwrap_or((text.len(), false))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(reply: &str) -> String {
        let (mut visible, mut shown) = (Visible::default(), String::new());
        for character in reply.chars() {
            visible.push(&character.to_string(), |piece| shown += piece);
        }
        shown
    }

    #[test]
    fn reasoning_and_calls_are_not_shown() {
        for (open, close) in THOUGHTS {
            assert_eq!(shown(&format!("{open}a < b{close}\n\n1 < 2 [好]")), "1 < 2 [好]");
        }
        assert_eq!(shown("Looking.<tool_call>{}</tool_call>"), "Looking.");
        assert_eq!(shown("{\"name\": \"x\"}"), "");
    }
}
