//! What Anthropic's and Bedrock's APIs share: turns that alternate, each made of blocks.

use std::borrow::Cow;
use std::collections::HashMap;

use host_core::{Digest, Draft, DraftCall, Json, Message, ModelError, Reply, Request, Usage};
use serde::{Deserialize, Serialize};

use crate::gathering::Gathering;

pub(crate) struct Turn<'a> {
    pub(crate) role: &'static str,
    pub(crate) blocks: Vec<Block<'a>>,
    /// The server is asked to cache the request up to this turn's end.
    pub(crate) is_marked: bool,
}

pub(crate) enum Block<'a> {
    Text(Cow<'a, str>),
    Thought(Thought),
    Call { id: Cow<'a, str>, name: &'a str, input: &'a Json },
    Result { id: Cow<'a, str>, content: &'a str },
}

/// Reasoning, which the model that wrote it needs back exactly as it was.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Thought {
    pub(crate) text: String,
    pub(crate) signature: String,
    pub(crate) redacted: String,
}

#[derive(Serialize, Deserialize)]
struct Echo {
    model: String,
    thoughts: Vec<Thought>,
}

/// Both APIs refuse blank text, and calls in a request that offers no tools. So there, calls are told as text.
pub(crate) fn turns<'a>(request: &Request<'a>, model: &str) -> Vec<Turn<'a>> {
    let (mut turns, has_tools) = (Vec::<Turn<'_>>::new(), !request.tools.is_empty());
    for message in request.messages {
        let (role, blocks) = match message {
            Message::User(text) => ("user", vec![Block::Text(not_blank(text).into())]),
            Message::Assistant(reply) => ("assistant", of_reply(reply, model, has_tools)),
            Message::ToolResult { call_id, content } if has_tools => {
                ("user", vec![Block::Result { id: id(call_id), content: not_blank(content) }])
            }
            Message::ToolResult { content, .. } => {
                ("user", vec![Block::Text(format!("The tool answered: {content}").into())])
            }
        };
        match turns.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            Some(_) | None => turns.push(Turn { role, blocks, is_marked: false }),
        }
    }
    // The last mark writes the cache, and the one before it is where the previous request wrote.
    let of_user = turns.iter_mut().rev().filter(|turn| has_tools && turn.role == "user");
    of_user.take(2).for_each(|turn| turn.is_marked = true);
    turns
}

fn of_reply<'a>(reply: &'a Reply, model: &str, has_tools: bool) -> Vec<Block<'a>> {
    let echo = reply.echo.as_ref().and_then(|echo| echo.parse::<Echo>().ok());
    let thoughts = echo
        .filter(|echo| has_tools && echo.model == model)
        .into_iter()
        .flat_map(|echo| echo.thoughts);
    let text = (!reply.text.trim().is_empty()).then(|| Block::Text(reply.text.as_str().into()));
    let calls = reply.calls.iter().map(|call| match has_tools {
        true => Block::Call { id: id(&call.id), name: call.tool.as_str(), input: &call.arguments },
        false => Block::Text(format!("I called {} with {}", call.tool, call.arguments).into()),
    });
    thoughts.map(Block::Thought).chain(text).chain(calls).collect()
}

fn not_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

/// Another API's id may hold characters that these refuse.
fn id(id: &str) -> Cow<'_, str> {
    match id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')) {
        true => id.into(),
        false => Digest::of(id).key().into(),
    }
}

/// A reply whose pieces name their block by its index.
pub(crate) struct Blocks<'a> {
    pub(crate) reply: Gathering<'a>,
    calls: HashMap<u32, usize>,
    thoughts: Vec<(u32, Thought)>,
}

/// Tokens as both APIs count them: those of the cache are not part of `fresh`.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Counts {
    #[serde(rename = "input_tokens", alias = "inputTokens")]
    fresh: Option<u64>,
    #[serde(rename = "output_tokens", alias = "outputTokens")]
    output: Option<u64>,
    #[serde(rename = "cache_read_input_tokens", alias = "cacheReadInputTokens")]
    read: Option<u64>,
    #[serde(rename = "cache_creation_input_tokens", alias = "cacheWriteInputTokens")]
    written: Option<u64>,
}

impl Counts {
    /// Counts are totals so far, and a later event may leave some out.
    pub(crate) fn update(&mut self, later: Self) {
        *self = Self {
            fresh: later.fresh.or(self.fresh),
            output: later.output.or(self.output),
            read: later.read.or(self.read),
            written: later.written.or(self.written),
        };
    }
}

impl<'a> Blocks<'a> {
    pub(crate) fn new(reply: Gathering<'a>) -> Self {
        Self { reply, calls: HashMap::new(), thoughts: Vec::new() }
    }

    pub(crate) fn open_call(&mut self, index: u32, call: DraftCall) -> Result<(), ModelError> {
        self.calls.insert(index, self.reply.draft.calls.len());
        self.reply.draft.calls.push(call);
        self.reply.check_room()
    }

    /// A block that opened no call is the server's own tool, and none of ours.
    pub(crate) fn arguments(&mut self, index: u32, piece: &str) {
        if let Some(&position) = self.calls.get(&index) {
            self.reply.draft.calls[position].arguments += piece;
        }
    }

    pub(crate) fn think(&mut self, index: u32, piece: Thought) {
        self.reply.draft.reasoning += &piece.text;
        match self.thoughts.last_mut() {
            Some((last, thought)) if *last == index => {
                thought.text += &piece.text;
                thought.signature += &piece.signature;
                thought.redacted += &piece.redacted;
            }
            Some(_) | None => self.thoughts.push((index, piece)),
        }
    }

    pub(crate) fn finish(mut self, model: &str, counts: Counts) -> Result<Draft, ModelError> {
        let input = [counts.fresh, counts.read, counts.written].into_iter().flatten();
        self.reply.draft.usage = Usage {
            input_tokens: input.fold(0, u64::saturating_add),
            output_tokens: counts.output.unwrap_or(0),
            cached_tokens: counts.read.unwrap_or(0),
            cost: 0.0,
        };
        let thoughts = self.thoughts.into_iter().map(|(_, thought)| thought);
        let is_sealed =
            |thought: &Thought| !thought.signature.is_empty() || !thought.redacted.is_empty();
        let echo = Echo { model: model.to_owned(), thoughts: thoughts.filter(is_sealed).collect() };
        if !echo.thoughts.is_empty() {
            self.reply.draft.echo = Some(Json::from_serialize(&echo).map_err(ModelError::refused)?);
        }
        self.reply.finish()
    }
}
