//! `host mcp`, and how a long-running host follows its files.

use std::fs::File;

use host_testkit::{McpClient, Running, Site, component, eventually, repository, tool_path};
use serde_json::json;

use crate::{HOST, probe_site};

fn serve(site: &Site, arguments: &[&str]) -> McpClient {
    McpClient::start(
        site.command([&["mcp"], arguments].concat())
            .stderr(File::create(site.path("stderr")).unwrap()),
    )
}

/// The script checks what it gets, and says so at its end.
fn official_client(interpreter: std::path::PathBuf, script: &str) {
    let site = probe_site("");
    site.install("plain", "");
    let mut client = site.program(interpreter);
    Running::start(client.arg(repository().join("tests/clients").join(script)).arg(HOST))
        .finish()
        .exits(0)
        .says("all checked");

    assert_eq!(site.read("data/out"), "approved\n".repeat(2));
    let store =
        rusqlite::Connection::open(site.path("../home/.local/state/agent-host/host.db")).unwrap();
    let cancelled = "SELECT count(*) FROM audit WHERE act LIKE '%spin%' AND act LIKE '%\"outcome\":\"failed\"%'";
    assert_eq!(store.query_one(cancelled, [], |row| row.get(0)), Ok(2));
}

#[test]
fn the_official_python_client_lists_calls_approves_and_cancels() {
    official_client(tool_path("python"), "client.py");
}

#[test]
fn the_official_typescript_client_lists_calls_approves_and_cancels() {
    official_client("node".into(), "client.js");
}

#[test]
fn a_client_that_cannot_ask_is_denied_with_the_fix_and_an_agent_has_only_its_tools() {
    let site = probe_site("");
    site.configure(
        "[agents.writer]\ntools = [\"probe_append\"]\nauto_approve = [\"probe_append\"]",
    );
    let append = json!({"path": "/data/out", "text": "x"});

    assert!(
        serve(&site, &[])
            .call("probe_append", append.clone())
            .contains("to the agent's `auto_approve`")
    );
    assert!(!site.path("data/out").exists());
    let mut client = serve(&site, &["--agent", "writer"]);
    assert_eq!(client.call("probe_count", json!({})), "there is no tool `probe_count`");
    client.call("probe_append", append);
    assert_eq!(site.read("data/out"), "x\n");
}

#[test]
fn bad_input_and_calls_that_spin_hold_up_nothing() {
    let site = probe_site("");
    let mut client = serve(&site, &[]);
    client.send_line("{not json");
    client.send_line(&"x".repeat(41 << 20));
    (0..2).for_each(|_| _ = client.begin_call("probe_misbehave", json!({"how": "spin"})));

    assert_eq!(client.call("probe_count", json!({})), "1");
    assert_eq!(
        client.others.iter().map(|message| &message["error"]["code"]).collect::<Vec<_>>(),
        [-32700; 2]
    );
}

#[test]
fn only_a_well_formed_request_runs_and_only_a_request_is_answered() {
    let site = probe_site("");
    let mut client = serve(&site, &[]);
    let lines = [
        r#"{"id": 90, "method": "tools/call", "params": {"name": "probe_count"}}"#,
        r#"["2.0", 91, "tools/call", {"name": "probe_count"}]"#,
        r#"{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": 3}"#,
        r#"{"jsonrpc": "2.0", "id": {}, "result": 3}"#,
    ];
    lines.into_iter().for_each(|line| client.send_line(line));

    client.call("probe_count", json!({}));

    let refusals =
        client.others.iter().map(|message| (message.get("id"), &message["error"]["code"]));
    assert_eq!(
        Vec::from_iter(refusals),
        [(Some(&json!(90)), &json!(-32600)), (None, &json!(-32600))]
    );
    site.host(["mcp"]).exits(0);
}

#[test]
fn a_trusted_or_removed_plugin_is_noticed_and_a_revoked_grant_is_gone_from_the_next_call() {
    let site = probe_site("");
    site.write("data/a", "here");
    let mut client = serve(&site, &[]);

    site.install("echo", "");
    assert_eq!(client.receive()["method"], "notifications/tools/list_changed");
    assert_eq!(client.call("echo_echo", json!({"text": "new"})), "new");
    site.host(["plugin", "remove", "echo"]).exits(0);
    assert_eq!(client.call("echo_echo", json!({"text": "new"})), "there is no tool `echo_echo`");

    let under_way = client.begin_call("probe_misbehave", json!({"how": "nap"}));
    assert_eq!(client.call("probe_read_text", json!({"path": "/data/a"})), "here");
    for config in ["", "not toml"] {
        site.write("host.toml", config);
        assert_eq!(
            client.call("probe_read_text", json!({"path": "/data/a"})),
            "there is no tool `probe_read_text`"
        );
    }
    assert_eq!(client.finish(under_way)["content"][0]["text"], "rested");
}

#[test]
fn a_half_copied_replacement_is_reported_and_never_runs() {
    let site = crate::site();
    site.install("echo", "");
    let mut client = serve(&site, &[]);

    site.write("plugins/echo.wasm", &component("plain")[..1000]);
    eventually("the report", || site.read("stderr").contains("its manifest expects"));
    assert_eq!(client.call("echo_echo", json!({"text": "old"})), "old");
    site.place("echo", &component("plain"), "");
    eventually("the report", || {
        site.read("stderr").contains("is not the component that was trusted")
    });
    assert_eq!(client.call("echo_echo", json!({"text": "old"})), "old");

    site.host(["plugin", "trust", "echo", "--yes"]).exits(0);
    assert_eq!(
        client.call("echo_greet", json!({"first_name": "new", "shout": false})),
        "Hello, new."
    );
}
