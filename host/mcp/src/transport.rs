//! Lines of JSON on the standard streams.
//!
//! rmcp's own transport changes thread for each read and write, and finds a request's type by
//! trying each in turn. This one stays on the thread, and takes a tool call's arguments as text.

use std::io::{self, Write};

use host_core::{Json, Size};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, InputResponses,
    RequestId, RequestMetaObject, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::sync::CancellationToken;

/// Above the gate's own limit on arguments.
const LONGEST_MESSAGE: Size = Size::mebibytes(40);

pub(crate) struct Stdio {
    input: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    /// Kept here, because a read may be dropped half way.
    line: Vec<u8>,
    is_overlong: bool,
    outgoing: Vec<u8>,
    /// Cancelled when the input ends.
    left: CancellationToken,
}

#[derive(Deserialize)]
struct Call<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    params: CallParams,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallParams {
    name: String,
    arguments: Option<Json>,
    #[serde(rename = "inputResponses")]
    input_responses: Option<InputResponses>,
    #[serde(rename = "requestState")]
    request_state: Option<String>,
    _meta: Option<RequestMetaObject>,
}

impl Stdio {
    pub(crate) fn new(left: CancellationToken) -> Self {
        let (input, _) = rmcp::transport::io::stdio_pipes();
        Self {
            input: BufReader::with_capacity(256 << 10, Box::new(input)),
            line: Vec::new(),
            is_overlong: false,
            outgoing: Vec::new(),
            left,
        }
    }

    /// Blocks while the client does not read, which is the back pressure that is wanted.
    fn write(
        &mut self,
        fill: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>,
    ) -> io::Result<()> {
        self.outgoing.clear();
        fill(&mut self.outgoing)?;
        self.outgoing.push(b'\n');
        io::stdout().write_all(&self.outgoing)
    }

    /// `sent` is `None` for what could not be parsed.
    fn refuse(&mut self, sent: Option<Value>, why: String) -> Option<()> {
        let code = if sent.is_some() { -32600 } else { -32700 };
        let mut refusal = json!({"jsonrpc": "2.0", "error": {"code": code, "message": why}});
        let sent = sent.unwrap_or_default();
        let is_notice = sent.get("method").is_some() && sent.get("id").is_none();
        if is_notice || sent.get("result").or(sent.get("error")).is_some() {
            return Some(());
        }
        if let Ok(id) = RequestId::deserialize(&sent["id"]) {
            refusal["id"] = json!(id);
        }
        self.write(|line| serde_json::to_writer(line, &refusal)).ok()
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.write(|line| crate::literal::write(message, line)))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let room = LONGEST_MESSAGE.0 - self.line.len();
            if (&mut self.input).take(room as u64).read_until(b'\n', &mut self.line).await.ok()?
                == 0
                && self.line.is_empty()
            {
                self.left.cancel();
                return None;
            }
            let is_cut = self.line.len() == LONGEST_MESSAGE.0 && !self.line.ends_with(b"\n");
            match (std::mem::replace(&mut self.is_overlong, is_cut), is_cut) {
                (true, false) => {
                    self.refuse(None, format!("a message may be up to {LONGEST_MESSAGE}"))?
                }
                (false, false) if !self.line.trim_ascii().is_empty() => match parse(&self.line) {
                    Ok(message) => {
                        self.line.clear();
                        return Some(message);
                    }
                    Err(error) => {
                        self.refuse(serde_json::from_slice(&self.line).ok(), error.to_string())?;
                    }
                },
                _ => {}
            }
            self.line.clear();
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

fn parse(line: &[u8]) -> serde_json::Result<ClientJsonRpcMessage> {
    let (id, params) = match serde_json::from_slice(line) {
        // Serde would read these structs from arrays too.
        Ok(Call { jsonrpc: "2.0", id, method: "tools/call", params })
            if line.trim_ascii_start().starts_with(b"{")
                && params
                    .arguments
                    .as_ref()
                    .is_none_or(|arguments| arguments.as_str().starts_with('{')) =>
        {
            (id, params)
        }
        _ => return serde_json::from_slice(line),
    };
    let mut request = CallToolRequest::new(CallToolRequestParams::new(params.name));
    (request.params.input_responses, request.params.request_state) =
        (params.input_responses, params.request_state);
    params.arguments.map(|arguments| request.extensions.insert(arguments));
    params._meta.map(|meta| request.extensions.insert(meta));
    Ok(ClientJsonRpcMessage::request(ClientRequest::CallToolRequest(request), id))
}
