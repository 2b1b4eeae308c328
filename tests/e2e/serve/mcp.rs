//! What MCP's specification asks of a server over HTTP, where the official clients do not go.

use host_testkit::{Answered, Client, Served, eventually};
use serde_json::{Value, json};

use super::company;

fn caller(client: &Client, protocol: &str) -> Client {
    client
        .with("accept", "application/json, text/event-stream")
        .with("mcp-protocol-version", protocol)
}

/// A call of protocol 2026-07-28.
fn call(client: &Client, capabilities: Value, mut params: Value) -> Answered {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let client = caller(client, "2026-07-28").with("mcp-method", "tools/call");
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    client.with("mcp-name", params["name"].as_str().unwrap()).post("/mcp", request)
}

fn result(answered: &Answered) -> Value {
    let message = answered.text.lines().find_map(|line| line.strip_prefix("data: "));
    serde_json::from_str::<Value>(message.unwrap_or(&answered.text)).unwrap()["result"].take()
}

#[test]
fn an_approval_is_one_users_and_good_once_on_any_server_of_the_store() {
    let (site, _model) = company("");
    let (first, second, token) = (Served::start(&site), Served::start(&site), site.token("ann"));
    let (asks, arguments) = (json!({"elicitation": {}}), json!({"path": "/data/out", "text": "a"}));
    let append = json!({"name": "probe_append", "arguments": arguments});
    call(&first.client(&token), json!({}), append.clone())
        .is(400)
        .says("-32021")
        .says("auto_approve");
    let state = result(&call(&first.client(&token), asks.clone(), append))["requestState"].take();

    let answer = |client: Client| {
        let reordered = json!({"name": "probe_append", "arguments": {"text": "a", "path": "/data/out"},
            "requestState": state, "inputResponses": {"approval": {"action": "accept"}}});
        result(&call(&client, asks.clone(), reordered))["resultType"].take()
    };
    let answers = [first.client(&site.token("bob")), second.client(&token), first.client(&token)];

    assert_eq!(answers.map(answer), ["input_required", "complete", "input_required"]);
    assert_eq!(site.read("data/out"), "a\n");
}

#[test]
fn a_page_of_another_origin_is_refused_and_so_is_a_cursor() {
    let (site, _model) = company("[serve]\npublic_url = \"https://agents.example\"");
    let served = Served::start(&site);
    let client = caller(&served.client(&site.token("ann")), "2025-11-25");
    let list =
        |params| json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params});

    client.with("origin", "https://agents.example:8443").post("/mcp", list(json!({}))).is(403);
    client
        .with("origin", "https://agents.example")
        .post("/mcp", list(json!({})))
        .is(200)
        .says("probe_append");
    client.post("/mcp", list(json!({"cursor": "2"}))).says("-32602");
}

#[test]
fn a_drain_waits_for_a_call_until_its_time_is_up() {
    let (site, _model) = company(
        "[serve]\ndrain_timeout = \"5s\"\n[agents.default]\nauto_approve = [\"command_run\"]\n[grants.command]\n\
        commands.slow = { program = \"sh\", args = [\"-c\", \"touch begun-{s}; sleep {s}; echo whole\"], blanks.s.type = \"integer\" }",
    );
    let served = Served::start(&site);
    let client = served.client(&site.token("ann"));
    let [short, long] = [3, 25].map(|seconds| {
        let slow =
            json!({"name": "command_run", "arguments": {"name": "slow", "blanks": {"s": seconds}}});
        let client = client.clone();
        std::thread::spawn(move || call(&client, json!({}), slow))
    });
    eventually("the commands", || site.path("begun-3").exists() && site.path("begun-25").exists());

    served.running.terminate().exits(0);

    short.join().unwrap().says("whole");
    long.join().unwrap().never_says("whole");
}
