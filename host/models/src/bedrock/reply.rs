//! Puts a reply together from the frames of an AWS event stream.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_eventstream::smithy::parse_response_headers;
use aws_smithy_types::event_stream::Message;
use bytes::BytesMut;
use host_core::{Draft, DraftCall, ModelError};
use serde::Deserialize;
use serde_json::json;

use crate::blocks::{Blocks, Counts, Thought};
use crate::endpoint::{Body, Endpoint};
use crate::gathering::Gathering;

/// The payload of any event. Each kind sets its own few fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Payload {
    content_block_index: u32,
    start: Piece,
    delta: Piece,
    stop_reason: String,
    usage: Counts,
    /// Of an exception.
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Piece {
    text: String,
    tool_use: Option<ToolUse>,
    reasoning_content: Option<Reasoning>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolUse {
    tool_use_id: String,
    name: String,
    input: String,
    /// Set for a tool that the server runs itself.
    r#type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reasoning {
    text: String,
    signature: String,
    redacted_content: String,
}

pub(super) async fn read(
    endpoint: &Endpoint,
    mut body: Body,
    reply: Gathering<'_>,
    model: &str,
) -> Result<Draft, ModelError> {
    let (mut blocks, mut counts) = (Blocks::new(reply), Counts::default());
    let (mut decoder, mut unread) = (MessageFrameDecoder::new_with_size_limits(), BytesMut::new());
    while let Some(piece) = body.next().await? {
        unread.extend_from_slice(&piece);
        while let DecodedFrame::Complete(frame) =
            decoder.decode_frame(&mut unread).map_err(mangled)?
        {
            let payload = payload(endpoint, &frame)?;
            counts.update(payload.usage);
            take(&mut blocks, payload)?;
        }
    }
    blocks.finish(model, counts)
}

fn payload(endpoint: &Endpoint, frame: &Message) -> Result<Payload, ModelError> {
    let headers = parse_response_headers(frame).map_err(mangled)?;
    let payload: Payload = endpoint.parse(&String::from_utf8_lossy(frame.payload()))?;
    if headers.message_type.as_str() == "event" {
        return Ok(payload);
    }
    let exception = json!({"type": headers.smithy_type.as_str(), "message": payload.message});
    Err(endpoint.failure(None, &exception.to_string(), None))
}

fn take(blocks: &mut Blocks<'_>, payload: Payload) -> Result<(), ModelError> {
    let Payload { content_block_index: index, start, delta, stop_reason, .. } = payload;
    if let Some(call) =
        start.tool_use.filter(|call| call.r#type.as_deref() != Some("server_tool_use"))
    {
        blocks.open_call(
            index,
            DraftCall { id: call.tool_use_id, name: call.name, arguments: String::new() },
        )?;
    }
    blocks.reply.text(&delta.text);
    if let Some(call) = delta.tool_use {
        blocks.arguments(index, &call.input);
    }
    if let Some(Reasoning { text, signature, redacted_content }) = delta.reasoning_content {
        blocks.think(index, Thought { text, signature, redacted: redacted_content });
    }
    blocks.reply.stop(&stop_reason)
}

fn mangled(error: aws_smithy_eventstream::error::Error) -> ModelError {
    ModelError::unavailable(format!("the reply is not an event stream: {error}"))
}
