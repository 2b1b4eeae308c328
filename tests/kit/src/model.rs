//! A scripted model server. Replies are in OpenAI's form unless they come from an [`Api`].

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Response, Uri};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::dialect::check_turns;
use crate::{Api, Server};

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Each is sent on its own. An empty one waits for [`MockModel::release`].
    pub pieces: Vec<Vec<u8>>,
    pub delay: Duration,
}

impl Reply {
    pub fn raw(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: vec![("content-type".into(), content_type.into())],
            pieces: vec![body.into()],
            delay: Duration::ZERO,
        }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, "application/json", json!({"error": {"message": message}}).to_string())
    }

    pub fn text(text: &str) -> Self {
        Self::stream([json!({"content": text})])
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    /// A call with any text for arguments, and an id that follows from the request's `number`.
    pub fn call_as(number: usize, tool: &str, arguments: &str) -> Self {
        let function = json!({"name": tool, "arguments": arguments});
        let call = json!({"index": 0, "id": format!("call_{number}"), "type": "function", "function": function});
        Self::stream([json!({"tool_calls": [call]})])
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::stream(calls.into_iter().enumerate().map(|(index, (name, arguments))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "function": function}]})
        }))
    }

    /// Streams these deltas, with a pause wherever one is null. It counts as 100 tokens in and 10 out.
    pub fn stream(deltas: impl IntoIterator<Item = Value>) -> Self {
        let event = |data: Value| format!("data: {data}\n\n").into_bytes();
        let chunk = |delta: Value| {
            if delta.is_null() { Vec::new() } else { event(json!({"choices": [{"delta": delta}]})) }
        };
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
        let end = [
            event(json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})),
            b"data: [DONE]\n\n".into(),
        ];
        Self {
            pieces: deltas.into_iter().map(chunk).chain([end.concat()]).collect(),
            ..Self::raw(200, "text/event-stream", "")
        }
    }

    /// Begins, and says nothing.
    pub fn stall() -> Self {
        Self::stream([Value::Null])
    }

    /// A stream of one delta as a strict client wants it: streamed if it asked, and with true counts.
    fn fitted_to(self, request: &Value) -> Self {
        let first = self.pieces[0]
            .strip_prefix(b"data: ")
            .and_then(|data| serde_json::from_slice::<Value>(data).ok());
        let Some(mut message) = first.map(|mut chunk| chunk["choices"][0]["delta"].take()) else {
            return self;
        };
        message["role"] = "assistant".into();
        let (tokens, is_streamed) = (request.to_string().len() / 4, request["stream"] == true);
        let reason = if message.get("tool_calls").is_some() { "tool_calls" } else { "stop" };
        let (key, object) = if is_streamed {
            ("delta", "chat.completion.chunk")
        } else {
            ("message", "chat.completion")
        };
        let body = |choices| json!({"id": "c", "object": object, "created": 1, "model": "mock", "choices": choices});
        let (whole, mut last) =
            (body(json!([{"index": 0, key: message, "finish_reason": reason}])), body(json!([])));
        last["usage"] =
            json!({"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10});
        if is_streamed {
            return Self::raw(
                200,
                "text/event-stream",
                format!("data: {whole}\n\ndata: {last}\n\ndata: [DONE]\n\n"),
            );
        }
        last["choices"] = whole["choices"].clone();
        Self::raw(200, "application/json", last.to_string())
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn byte_by_byte(self) -> Self {
        Self { pieces: self.pieces.concat().into_iter().map(|byte| vec![byte]).collect(), ..self }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

type Script = dyn Fn(usize, &Value) -> Reply + Send + Sync;

struct Shared {
    script: Box<Script>,
    models: Mutex<Vec<Value>>,
    requests: Mutex<Vec<(HeaderMap, Value)>>,
    count: AtomicUsize,
    is_forgetful: AtomicBool,
    released: Notify,
}

pub struct MockModel {
    server: Server,
    shared: Arc<Shared>,
}

impl MockModel {
    /// Gives these replies in order, and the last one from then on.
    pub fn replying(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::scripted(move |number, _| replies[number.min(replies.len() - 1)].clone())
    }

    /// For benchmarks: it keeps no request, and refuses none, so that no peer fails on its account.
    pub fn forgetful(script: impl Fn(usize, &Value) -> Reply + Send + Sync + 'static) -> Self {
        let model = Self::counting(script);
        model.shared.is_forgetful.store(true, SeqCst);
        model
    }

    /// Counts a token for every four bytes of a request.
    pub fn counting(script: impl Fn(usize, &Value) -> Reply + Send + Sync + 'static) -> Self {
        Self::scripted(move |number, request| {
            let reply = script(number, request);
            Reply { delay: reply.delay, ..reply.fitted_to(request) }
        })
    }

    /// `script` gets each request's number, from 0, and its body.
    pub fn scripted(script: impl Fn(usize, &Value) -> Reply + Send + Sync + 'static) -> Self {
        let (requests, count, is_forgetful, released) = Default::default();
        let shared = Arc::new(Shared {
            script: Box::new(script),
            models: vec![json!({"id": "mock"})].into(),
            requests,
            count,
            is_forgetful,
            released,
        });
        let list = async |State(shared): State<Arc<Shared>>| {
            Json(json!({"data": *shared.models.lock().unwrap()}))
        };
        let router = Router::new().route("/v1/models", get(list)).fallback(post(complete));
        Self {
            server: Server::start(
                router.layer(DefaultBodyLimit::disable()).with_state(Arc::clone(&shared)),
            ),
            shared,
        }
    }

    pub fn serve_models(&self, models: Value) {
        *self.shared.models.lock().unwrap() = serde_json::from_value(models).unwrap();
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.server.address)
    }

    /// A `[models.default]` table for it.
    pub fn config(&self) -> String {
        format!("[models.default]\nbase_url = \"{}\"\nmodel = \"mock\"\n", self.url())
    }

    pub fn config_for(&self, api: Api) -> String {
        let (name, rest) = match api {
            Api::OpenAi => return self.config(),
            Api::Anthropic => ("anthropic", "model = \"mock\""),
            Api::Bedrock => {
                ("bedrock", "model = \"anthropic.claude-mock:0\"\nregion = \"eu-west-1\"")
            }
        };
        format!(
            "[models.default]\napi = \"{name}\"\nbase_url = \"http://{}\"\n{rest}\n",
            self.server.address
        )
    }

    /// Of requests.
    pub fn count(&self) -> usize {
        self.shared.count.load(SeqCst)
    }

    pub fn requests(&self) -> Vec<Value> {
        self.shared.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    pub fn last_header(&self, name: &str) -> Option<String> {
        Some(self.shared.requests.lock().unwrap().last()?.0.get(name)?.to_str().unwrap().to_owned())
    }

    /// The content of the last message of the last request.
    pub fn last_told(&self) -> String {
        let request = self.requests().pop().unwrap();
        request["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Lets a paused reply go on.
    pub fn release(&self) {
        self.shared.released.notify_one();
    }
}

async fn complete(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    uri: Uri,
    Json(request): Json<Value>,
) -> Response<Body> {
    let number = shared.count.fetch_add(1, SeqCst);
    let reply = if shared.is_forgetful.load(SeqCst) {
        (shared.script)(number, &request)
    } else {
        let mut requests = shared.requests.lock().unwrap();
        let checked = match Api::of_path(uri.path()) {
            Some(Api::OpenAi) => check_history(&request),
            Some(Api::Anthropic | Api::Bedrock) => check_turns(&request),
            None => return Response::builder().status(404).body(Body::empty()).unwrap(),
        };
        let reply = match checked {
            Ok(()) => (shared.script)(number, &request),
            Err(problem) => Reply::error(400, problem),
        };
        requests.push((headers, request));
        reply
    };
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }
    let response = reply
        .headers
        .iter()
        .fold(Response::builder().status(reply.status), |response, (name, value)| {
            response.header(name, value)
        });
    if let [whole] = &reply.pieces[..] {
        return response.body(whole.clone().into()).unwrap();
    }
    let pieces = stream::iter(reply.pieces).then(move |piece| {
        let shared = Arc::clone(&shared);
        async move {
            match piece.len() {
                0 => shared.released.notified().await,
                // Lets the server flush, so that single bytes travel alone.
                1 => tokio::task::yield_now().await,
                _ => {}
            }
            Ok::<_, Infallible>(Bytes::from(piece))
        }
    });
    response.body(Body::from_stream(pieces)).unwrap()
}

/// Refuses what real servers refuse, so that every test also checks each request that it causes.
fn check_history(request: &Value) -> Result<(), &'static str> {
    let (mut unanswered, mut seen) = (Vec::new(), Vec::new());
    for (position, message) in request["messages"].as_array().unwrap().iter().enumerate() {
        match message["role"].as_str().unwrap() {
            "tool" if unanswered.pop() == Some(&message["tool_call_id"]) => {}
            "tool" => return Err("a tool result has no call before it"),
            _ if !unanswered.is_empty() => return Err("a call has no result"),
            "system" if position > 0 => return Err("a system message is not first"),
            _ => {}
        }
        for call in message["tool_calls"].as_array().into_iter().flatten().rev() {
            let arguments =
                serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap());
            if !arguments.is_ok_and(|arguments| arguments.is_object())
                || seen.contains(&&call["id"])
            {
                return Err("a call has broken arguments, or an id that is used twice");
            }
            unanswered.push(&call["id"]);
            seen.push(&call["id"]);
        }
    }
    if unanswered.is_empty() { Ok(()) } else { Err("a call has no result") }
}
