//! Lines of JSON on the standard streams.
//!
//! rmcp's own transport changes thread for each read and write, and finds a request's type by
//! trying each in turn. This one stays on the thread, and takes a tool call's arguments as text.

use std::io::{self, Write};

use host_core::{Json, Size};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, RequestId,
    RequestMetaObject, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Above the gate's own limit on arguments.
const LONGEST_MESSAGE: Size = Size::mebibytes(40);

pub(crate) struct Stdio {
    input: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    /// Kept here, because a read may be dropped half way.
    line: Vec<u8>,
    is_overlong: bool,
    outgoing: Vec<u8>,
}

#[derive(Deserialize)]
struct Call<'a> {
    id: RequestId,
    method: &'a str,
    params: CallParams,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallParams {
    name: String,
    arguments: Option<Json>,
    _meta: Option<RequestMetaObject>,
}

impl Stdio {
    pub(crate) fn new() -> Self {
        let (input, _) = rmcp::transport::io::stdio_pipes();
        Self {
            input: BufReader::with_capacity(256 << 10, Box::new(input)),
            line: Vec::new(),
            is_overlong: false,
            outgoing: Vec::new(),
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

    /// A message with an id was JSON, and so is an invalid request. Any other could not be parsed.
    fn refuse(&mut self, id: serde_json::Value, why: String) -> Option<()> {
        let code = if id.is_null() { -32700 } else { -32600 };
        let refusal = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}});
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
                return None;
            }
            let is_cut = self.line.len() == LONGEST_MESSAGE.0 && !self.line.ends_with(b"\n");
            match (std::mem::replace(&mut self.is_overlong, is_cut), is_cut) {
                (true, false) => {
                    self.refuse(json!(null), format!("a message may be up to {LONGEST_MESSAGE}"))?
                }
                (false, false) if !self.line.trim_ascii().is_empty() => match parse(&self.line) {
                    Ok(message) => {
                        self.line.clear();
                        return Some(message);
                    }
                    Err(error) => {
                        let id = serde_json::from_slice::<serde_json::Value>(&self.line)
                            .ok()
                            .and_then(|message| message.get("id").cloned());
                        self.refuse(id.unwrap_or_default(), error.to_string())?;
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
    let Ok(Call { id, method: "tools/call", params }) = serde_json::from_slice(line) else {
        return serde_json::from_slice(line);
    };
    let mut request = CallToolRequest::new(CallToolRequestParams::new(params.name));
    params.arguments.map(|arguments| request.extensions.insert(arguments));
    params._meta.map(|meta| request.extensions.insert(meta));
    Ok(ClientJsonRpcMessage::request(ClientRequest::CallToolRequest(request), id))
}
