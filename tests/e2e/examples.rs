//! The graphs of `examples/`, as their first lines say to run them.

use host_testkit::{MockModel, Reply, Site, repository};
use serde_json::{Value, json};

use crate::{HOST, assert_shows, events};

fn site_with_examples() -> Site {
    let site = Site::empty(HOST);
    site.shell(&format!("cp -r '{}' .", repository().join("examples").display())).exits(0);
    site
}

const TRIAGE: [&str; 5] =
    ["run", "--graph", "examples/log-triage/graph.toml", "--dir", "examples/log-triage/logs"];

#[test]
fn each_example_passes_its_check_and_its_tests() {
    let site = site_with_examples();
    for example in ["log-triage", "tune-config", "answer-question"] {
        let file = format!("examples/{example}/graph.toml");
        site.host(["graph", "check", &file]).exits(0);
        site.host(["graph", "test", &file]).exits(0).says(", 0 failed");
    }
}

#[test]
fn the_readmes_first_command_needs_no_config_and_no_model() {
    let (site, readme) =
        (site_with_examples(), std::fs::read_to_string(repository().join("README.md")).unwrap());
    assert!(readme.contains(&format!("cargo run --release -- {}", TRIAGE.join(" "))));
    assert_shows("triage", &site, &site.host(TRIAGE).exits(0).stdout);

    site.write(
        "examples/log-triage/logs/多.log",
        (0..250).map(|n| format!("ERROR 磁盘 {n}\r\n")).collect::<String>(),
    );
    site.host(TRIAGE).exits(0).says("250 × ERROR 磁盘 #\n").says("多.log: 250");

    site.write("odd/gbk.log", b"\xb4\xed\xce\xf3 disk\n");
    site.host(TRIAGE[..4].iter().copied().chain(["odd"]))
        .says("what could be read: gbk.log is not all UTF-8");
}

#[test]
fn the_tour_shows_a_refusal_a_new_need_and_one_payment() {
    let tour = repository().join("examples/tour/run");
    Site::empty(HOST)
        .shell(&format!("'{}'", tour.display()))
        .exits(0)
        .says("may not GET https://elsewhere.example/")
        .says("+ need dirs.home")
        .says("may or may not have taken effect")
        .says("The bill is paid.\n[session bill, 0 tokens in, 0 out]\n\n$ cat ledger\npaid\n")
        .never_says("paid\npaid");
}

/// The bytes that tuning sends, where the model's first choice fails and its second passes.
fn tune(arguments: &[&str], replies: Vec<Reply>) -> (usize, MockModel) {
    let (site, model) = (site_with_examples(), MockModel::replying(replies));
    site.edit("examples/tune-config/host.toml", "http://127.0.0.1:11434/v1", &model.url());
    site.edit(
        "examples/tune-config/host.toml",
        "[graphs.tune]",
        "[agents.default]\nauto_approve = [\"*\"]\n[graphs.tune]",
    );
    let run = [
        "run",
        "--config",
        "examples/tune-config/host.toml",
        "Make it stand up to 200 users at once.",
    ];
    site.host(run.iter().chain(arguments).copied()).exits(0).says("The tests pass");
    assert!(
        site.read("examples/tune-config/project/service.toml").contains("size = 60 # connections")
    );
    let plain = |mut request: Value| {
        if let Some(tools) = request.get_mut("tools").and_then(Value::as_array_mut) {
            tools.retain(|tool| tool["function"]["name"].as_str().unwrap().contains('_'));
        }
        request.to_string().len()
    };
    (model.requests().into_iter().map(plain).sum(), model)
}

#[test]
fn tuning_by_a_graph_sends_a_fifth_of_what_a_plain_loop_does() {
    let choices = [20, 60].map(|size| json!({"size": size, "timeout_ms": 2000, "retries": 2}));
    let (of_graph, model) = tune(
        &["--graph", "tune"],
        choices.iter().map(|choice| Reply::text(&choice.to_string())).collect(),
    );
    assert!(model.last_told().contains("size ... FAILED") && !model.last_told().contains("ok"));

    let set = |(key, value): (&String, &Value)| {
        (
            "config_set",
            json!({"path": "service.toml", "field": format!("pool.{key}"), "value": value}),
        )
    };
    let mut steps =
        vec![Reply::call("config_get", json!({"path": "service.toml", "field": "pool"}))];
    for choice in &choices {
        steps.extend([
            Reply::calls(choice.as_object().unwrap().iter().map(set)),
            Reply::call("command_run", json!({"name": "test"})),
        ]);
    }
    steps.push(Reply::text("The tests pass."));
    let (of_loop, _) = tune(&[], steps);

    println!("the graph sent {of_graph} bytes, and the loop {of_loop}");
    assert!(of_graph * 5 <= of_loop);
}

#[test]
fn a_cached_graph_asks_again_only_when_a_file_the_user_or_the_model_changes() {
    let site = site_with_examples();
    let model = MockModel::scripted(|_, request| match request.to_string().contains("Evidence") {
        true => Reply::text("Three days."),
        false => Reply::text(r#"{"kind": "service", "words": ["refund"]}"#),
    });
    site.write("own.toml", model.config());
    let requests_of = |user: &str| {
        let before = model.requests().len();
        let command = "run --config own.toml --session $USER --graph examples/answer-question/graph.toml --dir examples/answer-question/sources";
        assert_eq!(
            site.shell(&format!("export USER={user}; \"$HOST\" {command} 'How long?'"))
                .exits(0)
                .stdout,
            "Three days.\n"
        );
        model.requests().len() - before
    };

    assert_eq!([requests_of("ann"), requests_of("ann"), requests_of("bo")], [2, 0, 2]);
    assert_eq!(events(&site, "ann", "cached").len(), 2);
    assert!(
        ["handbook/refunds.md", "incidents/2026", "settings.toml"]
            .map(|file| model.last_told().find(file).unwrap())
            .is_sorted()
    );
    site.edit("examples/answer-question/sources/handbook/refunds.md", "three", "four");
    assert_eq!(requests_of("ann"), 1);
    site.edit("own.toml", "\"mock\"", "\"other\"");
    assert_eq!(requests_of("ann"), 2);
}
