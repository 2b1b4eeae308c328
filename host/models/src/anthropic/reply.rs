//! Puts a reply together from its events. Kinds of event and of block that are not known are passed over.

use host_core::{Draft, DraftCall, Json, ModelError};
use serde::Deserialize;

use crate::blocks::{Blocks, Counts, Thought};
use crate::endpoint::Endpoint;
use crate::gathering::Gathering;
use crate::sse::{Event, Sink};

/// An event, or a whole message from a server that does not stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    r#type: String,
    index: u32,
    message: Option<Box<Wire>>,
    content: Vec<Piece>,
    content_block: Option<Piece>,
    delta: Option<Piece>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
}

/// A block, or more of one.
#[derive(Deserialize)]
struct Piece {
    r#type: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Json>,
    partial_json: Option<String>,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    data: Option<String>,
    stop_reason: Option<String>,
}

pub(super) struct Assembler<'a> {
    endpoint: &'a Endpoint,
    blocks: Blocks<'a>,
    counts: Counts,
    is_done: bool,
}

impl Sink for Assembler<'_> {
    fn event(&mut self, event: Event<'_>) -> Result<(), ModelError> {
        match event {
            _ if self.is_done => Ok(()),
            Event::Data(data) => self.take(data),
            Event::Error(error) => Err(self.endpoint.failure(None, error, None)),
        }
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}

impl<'a> Assembler<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, reply: Gathering<'a>) -> Self {
        Self { endpoint, blocks: Blocks::new(reply), counts: Counts::default(), is_done: false }
    }

    pub(super) fn take(&mut self, data: &str) -> Result<(), ModelError> {
        let wire: Wire = self.endpoint.parse(data)?;
        match wire.r#type.as_str() {
            "error" => return Err(self.endpoint.failure(None, data, None)),
            "message_stop" => (self.is_done, self.blocks.reply.has_ended) = (true, true),
            _ => {}
        }
        let usage = wire.usage.or(wire.message.and_then(|message| message.usage));
        self.counts.update(usage.unwrap_or_default());
        let streamed = wire.content_block.or(wire.delta).map(|piece| (wire.index, piece));
        (0..)
            .zip(wire.content)
            .chain(streamed)
            .try_for_each(|(index, piece)| self.piece(index, piece))?;
        wire.stop_reason.map_or(Ok(()), |reason| self.blocks.reply.stop(&reason))
    }

    pub(super) fn finish(self, model: &str) -> Result<Draft, ModelError> {
        self.blocks.finish(model, self.counts)
    }

    fn piece(&mut self, index: u32, piece: Piece) -> Result<(), ModelError> {
        let or_empty = Option::unwrap_or_default;
        match piece.r#type.as_deref().unwrap_or_default() {
            "text" | "text_delta" => self.blocks.reply.text(&or_empty(piece.text)),
            "tool_use" => {
                // A stream opens a call with an empty object, and sends the real one in pieces.
                let input =
                    piece.input.map(|input| input.to_string()).filter(|input| input != "{}");
                let (id, name) = (or_empty(piece.id), or_empty(piece.name));
                self.blocks.open_call(index, DraftCall { id, name, arguments: or_empty(input) })?;
            }
            "input_json_delta" => self.blocks.arguments(index, &or_empty(piece.partial_json)),
            "thinking" | "thinking_delta" | "signature_delta" | "redacted_thinking" => {
                let (text, signature) = (or_empty(piece.thinking), or_empty(piece.signature));
                self.blocks
                    .think(index, Thought { text, signature, redacted: or_empty(piece.data) });
            }
            _ => {}
        }
        piece.stop_reason.map_or(Ok(()), |reason| self.blocks.reply.stop(&reason))
    }
}
