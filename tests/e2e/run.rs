//! The loop, against a mock model.

use host_testkit::{MockModel, Reply, Site};
use serde_json::{Value, json};

use crate::{HOST, event_kinds, probe_site, site, with_model};

/// Calls a tool whose answer differs each time for as long as it may, and then sums up.
fn tireless(site: &Site) -> MockModel {
    let model = MockModel::scripted(|_, request| match request.get("tools") {
        Some(_) => Reply::call("probe_key", json!({})),
        None => Reply::text("so far"),
    });
    site.configure(&model.config());
    model
}

#[test]
fn the_main_job_works_in_an_empty_folder() {
    let search = json!({"pattern": "ERROR"});
    let model = MockModel::replying([
        Reply::call("ping", json!({})),
        Reply::call("files_search", search),
        Reply::text("The disk is full."),
    ]);
    let site = Site::empty(HOST);
    site.write("logs/app.log", "INFO up\nERROR disk full\n");

    site.host(["init", "--base-url", &model.url()]).exits(0);
    site.host(["doctor"]).exits(0);
    let ran = site.host(["run", "--dir", "./logs", "Which errors are in these logs?"]).exits(0);

    assert_eq!(ran.says(r#"→ files_search {"pattern":"ERROR"}"#).stdout, "The disk is full.\n");
    assert_eq!(
        model.last_told(),
        r#"{"files":[{"path":"app.log","lines":[{"line":2,"text":"ERROR disk full"}]}]}"#
    );
}

#[test]
fn a_session_is_journalled_listed_and_continued() {
    let (site, model) = with_model(
        site(),
        [Reply::call("files_list", json!({})), Reply::text("empty"), Reply::text("yes")],
    );

    let report = site
        .host(["run", "--session", "第一", "--dir", "data", "--json", "What is there?"])
        .exits(0)
        .json();
    let usage = json!({"input_tokens": 200, "output_tokens": 20, "cached_tokens": 0});
    assert_eq!(
        report,
        json!({"session": "第一", "status": "done", "answer": "empty", "reason": "the model answered", "usage": usage})
    );
    let kinds = [
        "started",
        "input",
        "configured",
        "framed",
        "replied",
        "intent",
        "finished",
        "replied",
        "stopped",
    ];
    assert_eq!(event_kinds(&site, "第一"), kinds);
    let events = site.host(["trace", "第一", "--json"]).json();
    assert_eq!(
        events[0]["kind"]["started"]["workspace"],
        json!({"path": site.path("data"), "access": "read"})
    );
    assert_eq!(
        (&events[5]["path"], &events[5]["sequence"], &events[5]["version"]),
        (&json!("step:1/call:0"), &json!(5), &json!(1))
    );

    assert_eq!(site.shell("echo Sure? | \"$HOST\" run --session 第一").exits(0).stdout, "yes\n");
    let [_, before, after] = &model.requests()[..] else { panic!() };
    let mut expected = before["messages"].as_array().unwrap().clone();
    expected.extend([
        json!({"role": "assistant", "content": "empty"}),
        json!({"role": "user", "content": "Sure?\n"}),
    ]);
    assert_eq!((&after["messages"], &after["tools"]), (&Value::from(expected), &before["tools"]));
    site.host(["sessions"]).exits(0).says("done").says("330").says("What is there?");
    site.host(["trace", "第一"]).exits(0).says("step:1/call:0  call     files_list {} [read]");
    site.host(["trace", "none"]).exits(2).says("there is no session none");
}

#[test]
fn the_answer_streams_and_standard_output_gets_it_alone() {
    let remark = Reply::stream([
        json!({"content": "Let me look."}),
        json!({"tool_calls": [{"function": {"name": "files_list"}}]}),
    ]);
    let answer = Reply::stream([
        json!({"content": "<think>hm</think>It is "}),
        Value::Null,
        json!({"content": "empty."}),
    ]);
    let (site, model) = with_model(site(), [remark, answer]);

    let mut running = site.spawn(["run", "--dir", "data", "hi"]);
    running.wait_for("It is ");
    model.release();
    assert_eq!(running.finish().exits(0).never_says("hm").stdout, "It is empty.\n");

    let mut terminal = site.terminal(["run", "hi"]);
    terminal.wait_for("It is ");
    model.release();
    assert_eq!(terminal.finish().exits(0).stdout.matches("It is empty.").count(), 1);
}

#[test]
fn at_a_terminal_it_is_a_chat_in_which_the_models_text_stays_text() {
    let (site, model) =
        with_model(site(), [Reply::text("one\u{1b}]0;owned\u{7}"), Reply::text("two")]);

    let mut terminal = site.terminal(["run"]);
    for (turn, keys) in (1..).zip(["你好\r", "again\r", "\u{4}"]) {
        terminal.wait_for_prompt("\u{1b}[?2004h", turn);
        terminal.answer("> ", keys);
    }

    terminal.finish().exits(0).says("one\\u001b]0;owned\\u0007").says("two");
    let said: Vec<_> = model.requests()[1]["messages"].as_array().unwrap()[1..]
        .iter()
        .map(|m| m["content"].clone())
        .collect();
    assert_eq!(said, ["你好", "one\u{1b}]0;owned\u{7}", "again"]);
}

#[test]
fn a_chat_that_waits_at_its_prompt_can_be_terminated() {
    let (site, _model) = with_model(site(), [Reply::text("one")]);
    let mut terminal = site.terminal(["run"]);
    terminal.wait_for_prompt("\u{1b}[?2004h", 1);
    terminal.answer("> ", "hi\r");
    terminal.wait_for_prompt("\u{1b}[?2004h", 2);

    terminal.terminate().exits(130);
}

#[test]
fn a_call_in_the_text_never_runs_with_a_rounded_number() {
    let call =
        r#"[TOOL_CALLS][{"name": "probe_count", "arguments": {"id": 123456789012345678901234}}]"#;
    let (site, model) = with_model(probe_site(""), [Reply::text(call), Reply::text("done")]);

    site.host(["run", "hi"]).exits(0);

    assert!(!model.requests().pop().unwrap().to_string().contains("1.23456"));
}

#[test]
fn each_call_gets_a_fresh_instance_and_its_own_key() {
    let calls =
        ["probe_count", "probe_count", "probe_key", "probe_key"].map(|tool| (tool, json!({})));
    let (site, model) = with_model(probe_site(""), [Reply::calls(calls), Reply::text("done")]);

    site.host(["run", "hi"]).exits(0);

    let results: Vec<_> = model.requests()[1]["messages"].as_array().unwrap()[3..]
        .iter()
        .map(|m| m["content"].clone())
        .collect();
    assert_eq!(results[..2], ["1", "1"]);
    assert_ne!(results[2], results[3]);
}

#[test]
fn the_step_limit_ends_a_run_with_the_best_answer_so_far() {
    let site = probe_site("");
    let model = tireless(&site);

    let report = site.host(["run", "--json", "hi"]).exits(4).json();

    assert_eq!(
        [&report["status"], &report["answer"], &report["reason"]],
        ["partial", "so far", "the limit of 25 steps is reached"]
    );
    assert_eq!(model.requests().len(), 26);
}

#[test]
fn the_token_limit_is_not_overspent() {
    let site = probe_site("");
    let _model = tireless(&site);
    site.configure("[agents.default]\nmax_tokens = 600");

    let report = site.host(["run", "--json", "hi"]).exits(4).json();

    assert_eq!(
        [&report["answer"], &report["reason"]],
        ["so far", "the limit on tokens is reached"]
    );
    assert_eq!(
        report["usage"],
        json!({"input_tokens": 400, "output_tokens": 40, "cached_tokens": 0})
    );
}

#[test]
fn at_the_time_limit_the_host_lists_what_was_found_if_the_model_cannot() {
    let (site, _model) =
        with_model(probe_site(""), [Reply::call("probe_count", json!({})), Reply::stall()]);
    site.configure("[agents.default]\nmax_time = \"3s\"");

    let ran = site.host(["run", "hi"]).exits(4).says("the limit on time is reached");
    assert_eq!(
        ran.stdout,
        "The run stopped before an answer, after 1 tool call.\n- probe_count {}: 1\n"
    );
}

#[test]
fn the_fourth_identical_call_and_result_ends_the_run() {
    let (site, model) = with_model(probe_site(""), [Reply::call("probe_count", json!({}))]);

    site.host(["run", "hi"]).exits(4).says("the same call gave the same result 4 times in a row");
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn a_tool_outside_the_agents_list_is_never_run() {
    let write = Reply::call("probe_write_text", json!({"path": "/data/a", "text": "x"}));
    let (site, model) = with_model(probe_site(""), [write]);
    site.configure("[agents.default]\ntools = [\"probe_read_*\"]\nauto_approve = [\"*\"]");

    site.host(["run", "hi"]).exits(1).says("there is no tool `probe_write_text`");
    assert_eq!(model.requests().len(), 3);
    assert!(!site.path("data/a").exists());
}

#[test]
fn the_key_and_extra_body_are_sent_and_the_key_is_never_shown() {
    let site = site().with_variable("MODEL_KEY", "sk-hunter2\n");
    let (site, model) =
        with_model(site, [Reply::error(401, "bad key sk-hunter2"), Reply::text("in")]);
    site.configure("api_key_env = \"MODEL_KEY\"\nextra_body = { temperature = 0.5, chat_template_kwargs.enable_thinking = false }");

    site.host(["run", "--session", "s", "hi"])
        .exits(1)
        .says("401: bad key [secret]")
        .says("host resume s");
    site.host(["trace", "s", "--json"]).exits(0).never_says("hunter2");
    assert_eq!(site.host(["resume", "s"]).exits(0).stdout, "in\n");

    assert_eq!(model.last_header("authorization").unwrap(), "Bearer sk-hunter2");
    let request = &model.requests()[1];
    assert_eq!(
        (&request["temperature"], &request["chat_template_kwargs"]),
        (&json!(0.5), &json!({"enable_thinking": false}))
    );
}

#[test]
fn a_connection_that_the_server_has_closed_is_replaced() {
    let server = host_testkit::Server::with(async |listener| {
        drop(listener.accept().await.unwrap());
        let answer =
            async || axum::Json(json!({"choices": [{"message": {"content": "second try"}}]}));
        axum::serve(listener, axum::Router::new().fallback(answer)).await.unwrap();
    });
    let site = site();
    site.configure(&format!(
        "[models.default]\nmodel = \"m\"\nbase_url = \"http://{}\"",
        server.address
    ));

    assert_eq!(site.host(["run", "hi"]).exits(0).stdout, "second try\n");
}
