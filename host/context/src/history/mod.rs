//! A conversation: all that was said, and the shorter form of it that is sent.
//!
//! The form changes only at an event of the journal. Between those, each request begins with the
//! one before it, which is what keeps a server's prompt cache hitting.

mod outdated;
mod relief;
mod transcript;

use host_core::{Facts, Form, Json, Message, Reply, text};
use serde_json::Value;

use self::outdated::Outdated;
pub use self::relief::{Relief, Room};
use crate::{Handle, View};

/// A value of fewer bytes gains nothing from a line, or from a preview.
const WORTH_A_LINE: usize = 300;
const WORTH_A_PREVIEW: usize = 2500;

const WRAPPING: usize = Message::WRAPPING;

#[derive(Default)]
pub struct History {
    entries: Vec<Entry>,
    /// `None` where the model has no `recall`, and so nothing is shortened.
    largest_result: Option<usize>,
    lines_through: u32,
    previews_through: u32,
    /// Where the latest input stands in `entries`, and how many there have been.
    input: usize,
    inputs: u32,
    summary: Option<Summary>,
    sent: Sent,
}

struct Entry {
    step: u32,
    content: Content,
    outdated: Vec<Outdated>,
}

enum Content {
    Input {
        handle: Handle,
        text: String,
    },
    /// From the host.
    Remark(String),
    Reply(Reply),
    Value {
        call_id: String,
        handle: Handle,
        value: Json,
    },
    /// Any other result of a call.
    Told {
        call_id: String,
        text: String,
    },
}

struct Summary {
    text: String,
    /// How many entries it stands for.
    covers: usize,
    notes: Facts,
    /// The input that was being worked on, which is kept word for word.
    pinned: Option<usize>,
}

#[derive(Default)]
struct Sent {
    messages: Vec<Message>,
    /// The bytes of the summary, and of each entry after it.
    summary_size: usize,
    sizes: Vec<usize>,
}

impl History {
    pub fn new(largest_result: Option<usize>) -> Self {
        Self { largest_result, ..Self::default() }
    }

    /// `step` is the one that will answer it.
    pub fn add_input(&mut self, step: u32, text: String) {
        (self.input, self.inputs) = (self.entries.len(), self.inputs + 1);
        self.add(step, Content::Input { handle: Handle::Input(self.inputs), text });
    }

    pub fn add_remark(&mut self, text: String) {
        self.add(self.latest_step(), Content::Remark(text));
    }

    pub fn add_reply(&mut self, step: u32, reply: Reply) {
        self.add(step, Content::Reply(reply));
    }

    /// The value of the latest reply's call at `index`.
    pub fn add_value(&mut self, call_id: String, index: usize, value: Json) {
        let step = self.latest_step();
        self.add(
            step,
            Content::Value { call_id, handle: Handle::Result { step, call: index }, value },
        );
    }

    /// A result that is never shortened.
    pub fn add_told(&mut self, call_id: String, text: String) {
        self.add(self.latest_step(), Content::Told { call_id, text });
    }

    pub fn shrink(&mut self, through: u32, to: Form) {
        match to {
            Form::Line => self.lines_through = through,
            Form::Preview => self.previews_through = through,
        }
        self.sent = Sent::default();
    }

    pub fn summarise(&mut self, through: u32, text: String, notes: Facts) {
        let covers = self.entries.partition_point(|entry| entry.step <= through);
        self.summary = Some(Summary {
            text,
            covers,
            notes,
            pinned: (self.input < covers).then_some(self.input),
        });
        self.sent = Sent::default();
    }

    /// Brings [`Self::messages`] and the sizes up to date. What is never sent is never previewed.
    pub fn render(&mut self) {
        if self.sent.messages.is_empty()
            && let Some(summary) = &self.summary
        {
            let message = Message::User(self.opening(summary));
            self.sent.summary_size = self.sent.push(message);
        }
        for index in self.covered() + self.sent.sizes.len()..self.entries.len() {
            let size = self.sent.push(self.message(&self.entries[index]));
            self.sent.sizes.push(size);
        }
    }

    pub fn messages(&self) -> &[Message] {
        &self.sent.messages
    }

    /// The bytes that are sent: of results, and of everything else.
    pub fn sizes(&self) -> (usize, usize) {
        let results = self
            .size_of(|entry| matches!(entry.content, Content::Value { .. } | Content::Told { .. }));
        (results, self.size() - results)
    }

    /// Like [`Self::lookup`], for the model to read: a message that states an outdated fact says so.
    pub fn recall(&self, wanted: Handle, pointer: &str) -> Result<Value, String> {
        let is_wanted = |entry: &&Entry| matches!(entry.content, Content::Input { handle, .. } if handle == wanted);
        Ok(match (self.lookup(wanted, pointer)?, self.entries.iter().rfind(is_wanted)) {
            (Value::String(text), Some(input)) => input.flagged(text).into(),
            (value, _) => value,
        })
    }

    /// What a handle stands for, or the part of that at `pointer`.
    pub fn lookup(&self, wanted: Handle, pointer: &str) -> Result<Value, String> {
        let held = |entry: &Entry| match &entry.content {
            Content::Input { handle, text } if *handle == wanted => Some(Value::from(text.clone())),
            Content::Value { handle, value, .. } if *handle == wanted => {
                Some(value.parse().unwrap_or_else(|_| value.as_str().into()))
            }
            _ => None,
        };
        let mut value = match wanted {
            Handle::History => self.whole_transcript().into(),
            _ => self
                .entries
                .iter()
                .rev()
                .find_map(held)
                .ok_or_else(|| format!("there is no {wanted}"))?,
        };
        if pointer.is_empty() {
            return Ok(value);
        }
        // Many tools answer with JSON inside a string.
        if let Some(inner) = value.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            value = inner;
        }
        let selected = value.pointer_mut(pointer).map(Value::take);
        selected.ok_or_else(|| format!("{wanted} has nothing at {}", text::clip(pointer, 200)))
    }

    fn add(&mut self, step: u32, content: Content) {
        self.entries.push(Entry { step, content, outdated: Vec::new() });
    }

    fn latest_step(&self) -> u32 {
        self.entries.last().map_or(0, |entry| entry.step)
    }

    fn covered(&self) -> usize {
        self.summary.as_ref().map_or(0, |summary| summary.covers)
    }

    /// The entries after the summary, each with the bytes that it is sent in.
    fn sized(&self) -> impl DoubleEndedIterator<Item = (&Entry, usize)> {
        self.entries[self.covered()..].iter().zip(self.sent.sizes.iter().copied())
    }

    fn size_of(&self, counts: impl Fn(&Entry) -> bool) -> usize {
        self.sized().filter(|(entry, _)| counts(entry)).map(|(_, size)| size).sum()
    }

    fn size(&self) -> usize {
        self.sent.summary_size + self.sent.sizes.iter().sum::<usize>()
    }

    fn opening(&self, summary: &Summary) -> String {
        let rest = if self.largest_result.is_some() {
            " `recall` can search all of it, as @history."
        } else {
            ""
        };
        let mut text = format!("[A summary of the conversation so far.{rest}]\n{}", summary.text);
        if !summary.notes.is_empty() {
            text += &format!("\n\nYour notes: {}", Value::from_iter(summary.notes.clone()));
        }
        if let Some(Message::User(request)) =
            summary.pinned.map(|index| self.message(&self.entries[index]))
        {
            text.extend(["\n\nThe request at that point:\n", &request]);
        }
        text
    }

    fn message(&self, entry: &Entry) -> Message {
        let result = |call_id: &String, text| Message::ToolResult {
            call_id: call_id.clone(),
            content: entry.flagged(text),
        };
        match &entry.content {
            Content::Input { handle, text } if self.is_previewed(entry, text.len()) => {
                Message::User(
                    entry.corrected(View::of_value(text.as_str().into()).preview(*handle)),
                )
            }
            Content::Input { text, .. } | Content::Remark(text) => {
                Message::User(entry.corrected(text.clone()))
            }
            Content::Reply(reply) => Message::Assistant(Reply {
                text: entry.corrected(reply.text.clone()),
                ..reply.clone()
            }),
            Content::Told { call_id, text } => result(call_id, text.clone()),
            Content::Value { call_id, handle, value } => {
                result(call_id, self.shown(entry, *handle, value))
            }
        }
    }

    fn shown(&self, entry: &Entry, handle: Handle, value: &Json) -> String {
        let size = value.as_str().len();
        if entry.step <= self.lines_through && size > WORTH_A_LINE {
            format!(
                "[{handle}, {size} bytes: {}]",
                text::clip(value.as_str().trim_start_matches('"'), 40)
            )
        } else if self.is_previewed(entry, size)
            || self.largest_result.is_some_and(|largest| size > largest)
        {
            View::of(value).preview(handle)
        } else {
            value.plain().into_owned()
        }
    }

    fn is_previewed(&self, entry: &Entry, size: usize) -> bool {
        entry.step <= self.previews_through && size > WORTH_A_PREVIEW
    }
}

impl Sent {
    /// Gives the message's size. Some chat templates refuse two user messages in a row, so those become one.
    fn push(&mut self, message: Message) -> usize {
        let size = message.size();
        match (self.messages.last_mut(), message) {
            (Some(Message::User(earlier)), Message::User(text)) => earlier.extend(["\n\n", &text]),
            (_, message) => self.messages.push(message),
        }
        size
    }
}
