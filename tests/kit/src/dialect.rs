//! The same replies in the words of each model API, and the requests that each would refuse.

use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use serde_json::{Value, json};

use crate::Reply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    OpenAi,
    Anthropic,
    Bedrock,
}

#[derive(Clone)]
pub enum Part {
    Text(&'static str),
    /// It is signed `sig-1`.
    Thought(&'static str),
    Call(&'static str, Value),
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Proper,
    TokenLimit,
    Dropped,
    /// With an error inside the stream.
    Overloaded,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::OpenAi, Self::Anthropic, Self::Bedrock];

    pub(crate) fn of_path(path: &str) -> Option<Self> {
        let endings = ["/v1/chat/completions", "/v1/messages", "/converse-stream"];
        Self::ALL
            .into_iter()
            .zip(endings)
            .find(|(_, ending)| path.ends_with(ending))
            .map(|(api, _)| api)
    }

    /// It counts 100 tokens in, 60 of them cached, and 10 out. Arguments come in two pieces.
    pub fn reply(self, parts: &[Part], end: End) -> Reply {
        let events = (0..).zip(parts).flat_map(|(index, part)| self.events(index, part));
        let events = self.opening().into_iter().chain(events).chain(self.closing(end));
        let kind = if self == Self::Bedrock {
            "application/vnd.amazon.eventstream"
        } else {
            "text/event-stream"
        };
        Reply {
            pieces: events.map(|event| self.frame(event)).collect(),
            ..Reply::raw(200, kind, "")
        }
    }

    pub fn error(self, status: u16, message: &str) -> Reply {
        let body = match self {
            Self::OpenAi => return Reply::error(status, message),
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": "api_error", "message": message}})
            }
            Self::Bedrock => json!({"message": message}),
        };
        Reply::raw(status, "application/json", body.to_string())
    }

    fn opening(self) -> Option<Value> {
        let usage = json!({"input_tokens": 30, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 60, "output_tokens": 1});
        match self {
            Self::OpenAi => None,
            Self::Anthropic => Some(
                json!({"type": "message_start", "message": {"type": "message", "content": [], "stop_reason": null, "usage": usage}}),
            ),
            Self::Bedrock => Some(json!({"messageStart": {"role": "assistant"}})),
        }
    }

    fn events(self, index: u32, part: &Part) -> Vec<Value> {
        let chunk = |delta| json!({"choices": [{"delta": delta}]});
        let start =
            |block| json!({"type": "content_block_start", "index": index, "content_block": block});
        let more = |delta| match self {
            Self::Bedrock => {
                json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}})
            }
            _ => json!({"type": "content_block_delta", "index": index, "delta": delta}),
        };
        let id = format!("call_{index}");
        match (self, part) {
            (Self::OpenAi, Part::Text(text)) => vec![chunk(json!({"content": text}))],
            (Self::OpenAi, Part::Thought(text)) => vec![chunk(json!({"reasoning_content": text}))],
            (Self::Anthropic, Part::Text(text)) => {
                vec![
                    start(json!({"type": "text", "text": ""})),
                    json!({"type": "ping"}),
                    more(json!({"type": "text_delta", "text": text})),
                ]
            }
            (Self::Anthropic, Part::Thought(text)) => vec![
                start(json!({"type": "thinking", "thinking": "", "signature": ""})),
                more(json!({"type": "thinking_delta", "thinking": text})),
                more(json!({"type": "signature_delta", "signature": "sig-1"})),
            ],
            (Self::Bedrock, Part::Text(text)) => vec![more(json!({"text": text}))],
            (Self::Bedrock, Part::Thought(text)) => {
                [json!({"text": text}), json!({"signature": "sig-1"})]
                    .map(|piece| more(json!({"reasoningContent": piece})))
                    .into()
            }
            (_, Part::Call(name, arguments)) => {
                let opening = match self {
                    Self::OpenAi => chunk(
                        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name}}]}),
                    ),
                    Self::Anthropic => {
                        start(json!({"type": "tool_use", "id": id, "name": name, "input": {}}))
                    }
                    Self::Bedrock => {
                        json!({"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": id, "name": name}}}})
                    }
                };
                let piece = |piece: &str| match self {
                    Self::OpenAi => chunk(
                        json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
                    ),
                    Self::Anthropic => {
                        more(json!({"type": "input_json_delta", "partial_json": piece}))
                    }
                    Self::Bedrock => more(json!({"toolUse": {"input": piece}})),
                };
                let arguments = arguments.to_string();
                vec![opening, piece(&arguments[..1]), piece(&arguments[1..])]
            }
        }
    }

    fn closing(self, end: End) -> Vec<Value> {
        let reason = if end == End::TokenLimit { "max_tokens" } else { "end_turn" };
        match (self, end) {
            (_, End::Dropped) => Vec::new(),
            (Self::Bedrock, End::Overloaded) => {
                vec![json!({"serviceUnavailableException": {"message": "Busy"}})]
            }
            (_, End::Overloaded) => vec![
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
            ],
            (Self::OpenAi, _) => vec![json!({
                "choices": [{"delta": {}, "finish_reason": if end == End::TokenLimit { "length" } else { "stop" }}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}},
            })],
            (Self::Anthropic, _) => vec![
                json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"input_tokens": null, "output_tokens": 10}}),
                json!({"type": "message_stop"}),
            ],
            (Self::Bedrock, _) => vec![
                json!({"messageStop": {"stopReason": reason}}),
                json!({"metadata": {"usage": {"inputTokens": 30, "cacheWriteInputTokens": 10, "cacheReadInputTokens": 60, "outputTokens": 10, "totalTokens": 110}}}),
            ],
        }
    }

    fn frame(self, event: Value) -> Vec<u8> {
        if self != Self::Bedrock {
            return format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap_or("message")
            )
            .into();
        }
        let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
        let kind = if name.ends_with("Exception") { "exception" } else { "event" };
        let headers = [
            (":message-type".to_owned(), kind.to_owned()),
            (format!(":{kind}-type"), name.clone()),
        ];
        let headers =
            headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.into())));
        let mut frame = Vec::new();
        aws_smithy_eventstream::frame::write_message_to(
            &Message::new_from_parts(headers.into(), payload.to_string()),
            &mut frame,
        )
        .unwrap();
        frame
    }
}

/// Refuses what Anthropic's and Bedrock's servers refuse.
pub(crate) fn check_turns(request: &Value) -> Result<(), &'static str> {
    let (turns, mut unanswered) = (request["messages"].as_array().unwrap(), Vec::new());
    let text = request.to_string();
    if text.matches("\"cache_control\"").count() + text.matches("\"cachePoint\"").count() > 4 {
        return Err("there are over four cache marks");
    }
    for (turn, role) in turns.iter().zip(["user", "assistant"].into_iter().cycle()) {
        let blocks = turn["content"].as_array().unwrap();
        let ids = |pointers: [&str; 2]| -> Vec<_> {
            blocks
                .iter()
                .filter_map(|block| pointers.iter().find_map(|pointer| block.pointer(pointer)))
                .collect()
        };
        if turn["role"] != role
            || blocks.is_empty()
            || blocks.iter().any(|block| block["text"] == "")
        {
            return Err("turns must alternate, and none may be blank");
        }
        if ids(["/tool_use_id", "/toolResult/toolUseId"]) != unanswered {
            return Err("each call needs its result in the next turn");
        }
        unanswered = ids(["/id", "/toolUse/toolUseId"]);
        if !unanswered.is_empty() && request.get("tools").or(request.get("toolConfig")).is_none() {
            return Err("calls need tools to be defined");
        }
    }
    if turns.len() % 2 == 1 { Ok(()) } else { Err("the last turn must be the user's") }
}
