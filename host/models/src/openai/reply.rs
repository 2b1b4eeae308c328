//! Puts a reply together from the pieces that servers send.

use host_core::{Draft, DraftCall, Json, ModelError, Usage};
use serde::Deserialize;

use crate::endpoint::Endpoint;
use crate::gathering::Gathering;
use crate::sse::{Event, Sink};

/// The echo of a reply whose reasoning came under this key, as JSON.
pub(super) const REASONING_CONTENT: &str = "\"reasoning_content\"";
pub(super) const REASONING: &str = "\"reasoning\"";

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<WireUsage>,
    error: Option<Json>,
    object: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Content>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A string of JSON, or from some servers the object itself.
    arguments: Option<Json>,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

pub(super) struct Assembler<'a> {
    endpoint: &'a Endpoint,
    reply: Gathering<'a>,
    /// The index that the server gave each of the draft's calls.
    indices: Vec<Option<i64>>,
    has_end_marker: bool,
}

impl Sink for Assembler<'_> {
    fn event(&mut self, event: Event<'_>) -> Result<(), ModelError> {
        match event {
            _ if self.has_end_marker => {}
            Event::Error(error) => return Err(self.endpoint.failure(None, error, None)),
            Event::Data("[DONE]") => (self.has_end_marker, self.reply.has_ended) = (true, true),
            Event::Data(data) => self.chunk(data)?,
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.has_end_marker
    }
}

impl<'a> Assembler<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, reply: Gathering<'a>) -> Self {
        Self { endpoint, reply, indices: Vec::new(), has_end_marker: false }
    }

    /// Reads a reply that did not come as a stream.
    pub(super) fn whole(&mut self, body: &str) -> Result<(), ModelError> {
        self.reply.has_ended = true;
        self.chunk(body)
    }

    pub(super) fn finish(self) -> Result<Draft, ModelError> {
        self.reply.finish()
    }

    fn chunk(&mut self, data: &str) -> Result<(), ModelError> {
        let chunk: Chunk = self.endpoint.parse(data)?;
        if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
            return Err(self.endpoint.failure(None, data, None));
        }
        if let Some(usage) = chunk.usage {
            self.reply.draft.usage = Usage {
                input_tokens: usage.prompt_tokens.unwrap_or(0),
                output_tokens: usage.completion_tokens.unwrap_or(0),
                cached_tokens: usage
                    .prompt_tokens_details
                    .and_then(|details| details.cached_tokens)
                    .unwrap_or(0),
                cost: 0.0,
            };
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(());
        };
        // Some servers end a stream with the whole message again.
        let is_blank = self.reply.draft.text.is_empty() && self.reply.draft.calls.is_empty();
        if let Some(delta) = choice.delta.or(choice.message.filter(|_| is_blank)) {
            self.delta(delta)?;
        }
        choice.finish_reason.map_or(Ok(()), |reason| self.reply.stop(&reason))
    }

    fn delta(&mut self, delta: Delta) -> Result<(), ModelError> {
        let content = delta.content.map(|content| match content {
            Content::Text(text) => text,
            Content::Parts(parts) => parts.into_iter().filter_map(|part| part.text).collect(),
        });
        [content, delta.refusal].into_iter().flatten().for_each(|piece| self.reply.text(&piece));
        if self.reply.draft.echo.is_none() {
            let key = delta.reasoning_content.as_ref().map(|_| REASONING_CONTENT);
            let key = key.or(delta.reasoning.as_ref().map(|_| REASONING));
            self.reply.draft.echo = key.and_then(|key| key.parse().ok());
        }
        self.reply.draft.reasoning.extend(delta.reasoning_content.or(delta.reasoning));
        let earlier_calls = self.reply.draft.calls.len();
        for piece in delta.tool_calls.into_iter().flatten() {
            self.reply.check_room()?;
            self.call_piece(piece, earlier_calls);
        }
        Ok(())
    }

    /// Neither index nor id identifies a call: servers repeat, omit and change both. So a piece goes
    /// on with the last call of its index, unless its name shows that it begins another.
    fn call_piece(&mut self, piece: CallDelta, earlier_calls: usize) {
        let function = piece.function.unwrap_or_default();
        let (id, name) = (piece.id.unwrap_or_default(), function.name.unwrap_or_default());
        let arguments = function.arguments.as_ref().map(Json::plain).unwrap_or_default();
        let latest =
            self.indices.iter().rposition(|&index| piece.index.is_none() || index == piece.index);
        let continued = latest.filter(|&position| {
            let call = &self.reply.draft.calls[position];
            let is_other = (!id.is_empty() && id != call.id)
                || name != call.name
                || position >= earlier_calls
                || (arguments.starts_with('{')
                    && call.arguments.len() > 2
                    && id.is_empty()
                    && is_whole(&call.arguments));
            name.is_empty() || call.name.is_empty() || !is_other
        });
        let position = continued.unwrap_or_else(|| {
            self.indices.push(piece.index);
            self.reply.draft.calls.push(DraftCall { id, ..DraftCall::default() });
            self.indices.len() - 1
        });
        let call = &mut self.reply.draft.calls[position];
        if call.name.is_empty() {
            call.name = name;
        }
        call.arguments += &arguments;
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
}
