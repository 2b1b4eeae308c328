//! What model servers really send: each case of `tests/fixtures/wire`, whole and one byte at a time.

use host_testkit::{MockModel, Reply, Site, repository};
use serde_json::{Value, json};

use crate::{events, site};

fn weather_site() -> Site {
    let site = site();
    ["get", "list"].into_iter().for_each(|name| site.install_as(name, "weather", ""));
    site.configure("[agents.default]\ntools = [\"get_weather\", \"list_files\"]");
    site
}

/// The case comes second, after a step with a result large enough to be shrunk.
fn check(site: &Site, session: &str, reply: Reply, expect: &Value) {
    let first = Reply::call("get_weather", json!({"city": "Oslo", "days": 500}));
    let model = MockModel::replying([first, reply, Reply::text("after")]);
    let config = format!("{session}.toml");
    site.write(&config, site.read("host.toml") + &model.config());
    let report =
        site.host(["run", "--config", &config, "--session", session, "--json", "go"]).json();

    let intents = events(site, session, "intent");
    let calls = intents[1..]
        .iter()
        .map(|call| json!({"name": call["tool"], "arguments": call["arguments"]}));
    assert_eq!(&calls.collect::<Value>(), expect.get("calls").unwrap_or(&json!([])), "{session}");
    let (requests, (kind, expected)) =
        (model.requests(), expect.as_object().unwrap().iter().next_back().unwrap());
    let is_met = match kind.as_str() {
        "text" if expect.get("calls").is_none() => {
            report["answer"] == expected.as_str().unwrap().trim()
        }
        "fail" => {
            report["status"] == "failed"
                && requests.len() == 2
                && report["reason"].as_str().unwrap().contains(expected.as_str().unwrap())
        }
        _ if report["answer"] != "after" => false,
        "ask_again" => model.last_told().contains("Nothing was run: "),
        "retry" => requests[1] == requests[2],
        "overflow" => requests[2].to_string().len() < requests[1].to_string().len() / 2,
        _ => expect.get("calls").is_some(),
    };
    assert!(is_met, "{session}: {report}");
}

fn check_all(deliver: fn(Reply) -> Reply) {
    let (site, mut count) = (weather_site(), 0);
    for file in repository()
        .join("tests/fixtures/wire")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let Ok(case) = serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()) else {
            assert!(file.ends_with("README.md"));
            continue;
        };
        let text = |key: &str| case[key].as_str().unwrap();
        let reply =
            Reply::raw(case["status"].as_u64().unwrap() as u16, text("content_type"), text("body"));
        let headers = case["headers"].as_object().into_iter().flatten();
        let reply = headers
            .fold(reply, |reply, (name, value)| reply.with_header(name, value.as_str().unwrap()));
        check(&site, file.file_stem().unwrap().to_str().unwrap(), deliver(reply), &case["expect"]);
        count += 1;
    }
    assert!(count > 50);
}

#[test]
fn every_case_passes_whole() {
    check_all(|reply| reply);
}

#[test]
fn every_case_passes_one_byte_at_a_time() {
    check_all(Reply::byte_by_byte);
}

#[test]
fn calls_in_other_templates_markup_are_read() {
    let (site, weather) = (
        weather_site(),
        json!({"calls": [{"name": "get_weather", "arguments": {"city": "Oslo", "days": 2}}]}),
    );
    let cases = [
        ("[TOOL_CALLS]get_weather[ARGS]{\"city\": \"Oslo\", \"days\": 2}", &weather),
        (
            "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value><arg_key>days</arg_key><arg_value>2</arg_value></tool_call>",
            &weather,
        ),
        (
            "<tool_call>{\"name\": \"functions.get_weather\", \"arguments\": {\"city\": \"Oslo\", \"days\": 2.0,}}</tool_call>",
            &weather,
        ),
        (
            "<|python_tag|>{\"name\": \"get_weather\", \"parameters\": {\"city\": \"Oslo\", \"days\": \"2\"}}",
            &weather,
        ),
        (
            "<tool_call>{\"name\": \"get_weather\", \"arguments\": {\"city\": \"Os",
            &json!({"ask_again": true}),
        ),
        (
            "<think>never closed <tool_call>{\"name\": \"list_files\", \"arguments\": {}}</tool_call>",
            &json!({"ask_again": true}),
        ),
        ("Write `<tool_call>` first.", &json!({"text": "Write `<tool_call>` first."})),
    ];
    let (again, call) = (
        json!({"ask_again": true}),
        r#"<tool_call>{"name": "list_files", "arguments": {}}</tool_call>"#,
    );
    let arguments = r#"{"city": "Oslo", "days": 2}"#;
    let more = [
        (
            format!(
                "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n```json\n{arguments}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
            ),
            weather.clone(),
        ),
        (
            format!("<|python_tag|>{{\"name\": \"get_weather\", \"parameters\": {arguments}}};"),
            weather.clone(),
        ),
        (r#"{"name": "get_weather", "arguments": {"city": "Os"#.to_owned(), again.clone()),
    ];
    let thought = [
        "<think>a</think><think>CALL</think>Yes.",
        "<thinking>CALL</thinking>Yes.",
        "[THINK]CALL[/THINK]Yes.",
        "a ` CALL\n> </think>Yes.",
    ];
    let thought = thought.map(|text| (text.replace("CALL", call), json!({"text": "Yes."})));
    let quoted = [
        "So: ``CALL``",
        "So:\n\n    CALL",
        "So:\n````\n```\nCALL\n```\n````",
        "It says \"CALL\".",
        "Qwen ends with </think> and answers.",
    ];
    let quoted = quoted
        .map(|text| (text.replace("CALL", call), json!({"text": text.replace("CALL", call)})));
    for (number, (text, expect)) in more.iter().chain(&thought).chain(&quoted).enumerate() {
        check(&site, &format!("more{number}"), Reply::text(text), expect);
    }
    for (number, arguments) in
        [r#"{"city": "a", "city": "b"}"#, r#"{"city": "a", "days": 123456789012345678901234}"#]
            .into_iter()
            .enumerate()
    {
        check(
            &site,
            &format!("lossy{number}"),
            Reply::call_as(1, "get_weather", arguments),
            &again,
        );
    }
    let calls =
        json!({"tool_calls": [{"function": {"name": "get_weather", "arguments": arguments}}]});
    let twice = ["delta", "message"].map(|key| {
        format!("data: {}\n\n", json!({"choices": [{key: calls, "finish_reason": "stop"}]}))
    });
    check(&site, "twice", Reply::raw(200, "text/event-stream", twice.concat()), &weather);
    check(
        &site,
        "billing",
        Reply::error(500, "error parsing tool call: raw='billing details, rate limit'"),
        &again,
    );
    for (number, (text, expect)) in cases.into_iter().enumerate() {
        check(&site, &format!("case{number}"), Reply::text(text), expect);
    }
}

#[test]
fn a_prompt_that_the_server_cut_in_silence_is_an_overflow() {
    let cut =
        json!({"choices": [{"message": {"content": "a guess"}}], "usage": {"prompt_tokens": 1024}});
    check(
        &weather_site(),
        "cut",
        Reply::raw(200, "application/json", cut.to_string()),
        &json!({"overflow": true}),
    );
}
