use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

/// The least MCP client, on protocol 2025-11-25, for a server that it starts.
pub struct McpClient {
    pub child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Messages that came while another was awaited.
    pub others: Vec<Value>,
    requests: u64,
}

impl McpClient {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (
            child.stdin.take().unwrap(),
            BufReader::with_capacity(1 << 20, child.stdout.take().unwrap()),
        );
        let mut client = Self { child, input, output, others: Vec::new(), requests: 0 };
        let about = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        client.request("initialize", about);
        client.send_line(
            &json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string(),
        );
        client
    }

    pub fn send_line(&mut self, line: &str) {
        self.input.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Sends a request, and gives its id without waiting.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send_line(
            &json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})
                .to_string(),
        );
        self.requests
    }

    /// The result of a request, or its error.
    pub fn finish(&mut self, id: u64) -> Value {
        loop {
            if let Some(position) = self.others.iter().position(|message| message["id"] == id) {
                let mut message = self.others.remove(position);
                return message
                    .get_mut("result")
                    .map(Value::take)
                    .unwrap_or_else(|| message["error"].take());
            }
            let message = self.receive();
            self.others.push(message);
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.finish(id)
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The text of a call's result, or the message of its error.
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin_call(tool, arguments);
        let result = self.finish(id);
        result["content"][0]["text"].as_str().or(result["message"].as_str()).unwrap().to_owned()
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
