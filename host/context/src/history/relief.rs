//! Decides when to make a conversation shorter, and how. Each way loses more than the one before.

use host_core::Form;

use super::{Content, Entry, History, WORTH_A_LINE, WORTH_A_PREVIEW, WRAPPING};

/// About what a result's one line takes.
const LINE: usize = 80 + WRAPPING;

/// A byte of the prompt cache costs a tenth, so one that is sent anew costs as much more as nine of those.
const CACHE_MISS: usize = 9;

/// In bytes of messages.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// For all but the latest step and the latest input.
    pub budget: usize,
    /// For all of them, where the model's window is known.
    pub ceiling: Option<usize>,
}

impl Room {
    pub fn limit(&self) -> usize {
        self.budget.min(self.ceiling.unwrap_or(usize::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relief {
    Shrink {
        through: u32,
        to: Form,
    },
    /// It `is_needed` if the request would not fit without it.
    Summarise {
        through: u32,
        is_needed: bool,
    },
}

impl History {
    /// The next thing to do before a request, if any.
    pub fn relief(&self, room: Room) -> Option<Relief> {
        let latest = self.latest_step();
        let earlier = latest.saturating_sub(1);
        let old = (self.sent.summary_size + self.size_of(|entry| entry.step < latest))
            .saturating_sub(self.size_of_old_input());
        let is_needed = room.ceiling.is_some_and(|ceiling| self.size() > ceiling);
        let (gain, rewritten) = self.gain_of_lines(earlier);
        let old_lines = (gain > 0).then_some(Relief::Shrink { through: earlier, to: Form::Line });
        if gain >= room.budget / 8 * 5 && gain >= rewritten * CACHE_MISS {
            return old_lines;
        }
        if old <= room.budget && !is_needed {
            return None;
        }
        let previews = (is_needed && self.previews_would_help())
            .then_some(Relief::Shrink { through: latest, to: Form::Preview });
        let is_latest_to_blame =
            room.ceiling.is_some_and(|ceiling| self.size() - old > ceiling / 4 * 3);
        let all_lines = (is_needed && self.gain_of_lines(latest).0 > 0)
            .then_some(Relief::Shrink { through: latest, to: Form::Line });
        // A small gain would only bring the same question back at the next step.
        let choices = [
            old_lines.filter(|_| gain >= old / 4),
            previews.filter(|_| is_latest_to_blame),
            self.summary_point(room).map(|through| Relief::Summarise { through, is_needed }),
            old_lines.filter(|_| is_needed),
            previews,
            all_lines,
        ];
        choices.into_iter().flatten().next()
    }

    /// The bytes that lines would save, and those that would then be sent anew and not from the cache.
    fn gain_of_lines(&self, through: u32) -> (usize, usize) {
        let (mut gain, mut rewritten) = (0, 0);
        for (entry, size) in self.sized().filter(|(entry, _)| entry.step <= through) {
            let is_large = matches!(&entry.content, Content::Value { value, .. } if value.as_str().len() > WORTH_A_LINE);
            if is_large && entry.step > self.lines_through && self.largest_result.is_some() {
                gain += size.saturating_sub(LINE);
                rewritten += LINE;
            } else if gain > 0 {
                rewritten += size;
            }
        }
        (gain, rewritten)
    }

    fn previews_would_help(&self) -> bool {
        let is_whole = |entry: &Entry| {
            entry.step > self.previews_through
                && matches!(entry.content, Content::Input { .. } | Content::Value { .. })
        };
        let is_pinned_large = self.size_of_old_input() > WORTH_A_PREVIEW + WRAPPING
            && is_whole(&self.entries[self.input]);
        let is_any_large =
            self.sized().any(|(entry, size)| is_whole(entry) && size > WORTH_A_PREVIEW + WRAPPING);
        self.largest_result.is_some() && (is_pinned_large || is_any_large)
    }

    /// Of the latest input, once it has been answered by a step. No summary shortens it.
    fn size_of_old_input(&self) -> usize {
        let Some(entry @ Entry { content: Content::Input { text, .. }, .. }) =
            self.entries.get(self.input)
        else {
            return 0;
        };
        match self.input.checked_sub(self.covered()) {
            _ if entry.step == self.latest_step() => 0,
            Some(position) => self.sent.sizes[position],
            None if self.is_previewed(entry, text.len()) => 0,
            None => text.len(),
        }
    }

    /// The last step to summarise, which leaves the most recent ones as they are.
    fn summary_point(&self, room: Room) -> Option<u32> {
        let (latest, mut kept) = (self.latest_step(), 0);
        let (last, _) =
            self.sized().rev().filter(|(entry, _)| entry.step < latest).find(|(_, size)| {
                kept += size;
                kept > room.limit() / 8
            })?;
        let input = self.entries.get(self.input)?;
        let freed = self.size_of(|entry| entry.step <= last.step && !std::ptr::eq(entry, input));
        (freed > (room.limit() / 4).max(WORTH_A_PREVIEW)).then_some(last.step)
    }
}
