//! What a model is sent, and that what it is not sent stays one call away.

use host_testkit::{MockModel, Reply, Site};
use serde_json::{Value, json};

use crate::{events, probe_site, site, with_model};

fn log(lines: usize, seed: usize) -> String {
    (0..lines)
        .map(|line| {
            format!("2027-01-02 INFO request {seed}-{line} of /v1/items was answered with 200\n")
        })
        .collect()
}

fn read(file: impl std::fmt::Display) -> Reply {
    Reply::call("probe_read_text", json!({"path": format!("/data/{file}")}))
}

fn is_summary(request: &Value) -> bool {
    request["messages"][0]["content"].as_str().unwrap().starts_with("Summarise")
}

/// Reads file N of `data` at step N, of as many as there are, and then does as `then` says.
fn reading(
    site: &Site,
    files: usize,
    lines: usize,
    summary: Reply,
    then: impl Fn(&Value) -> Reply + Send + Sync + 'static,
) -> MockModel {
    (0..files).for_each(|file| site.write(&format!("data/{file}"), log(lines, file)));
    let step = std::sync::atomic::AtomicUsize::new(0);
    let model = MockModel::counting(move |_, request| match is_summary(request) {
        true => summary.clone(),
        false => Some(step.fetch_add(1, std::sync::atomic::Ordering::SeqCst))
            .filter(|step| *step < files)
            .map_or_else(|| then(request), read),
    });
    site.configure(&format!("[agents.default]\ntools = [\"probe_read_text\"]\nmax_steps = 2000\nmax_tokens = 99000000\n{}", model.config()));
    model
}

/// Knows nothing but the request. It searches the first handle that it is shown.
fn find_the_code(request: &Value) -> Reply {
    let told = request["messages"].to_string();
    match (
        told.split_once("the code is "),
        ["@result:1,", "@result:1:", "@history"].into_iter().find(|handle| told.contains(handle)),
    ) {
        (Some((_, code)), _) => Reply::text(&code[..4]),
        (None, handle) => Reply::call(
            "recall",
            json!({"handle": handle.unwrap().trim_end_matches([',', ':']), "search": "code"}),
        ),
    }
}

fn plant_the_code(site: &Site, lines: usize) {
    site.write("data/0", format!("{}the code is 4711\n{}", log(lines / 2, 0), log(lines / 2, 0)));
}

#[test]
fn an_ordinary_result_arrives_whole_and_a_large_one_as_a_preview() {
    let (site, model) =
        with_model(probe_site(""), [read("source"), read("large"), Reply::text("done")]);
    let source = format!("{}\n", "x".repeat(79)).repeat(200);
    site.write("data/source", &source);
    site.write("data/large", format!("{}FATAL disk full\n{}", log(5000, 0), log(5000, 1)));

    site.host(["run", "--session", "s", "go"]).exits(0);

    assert_eq!(model.requests()[2]["messages"][3]["content"], source);
    crate::assert_shows("preview", &site, &model.last_told());
    assert_eq!(events(&site, "s", "finished")[1]["outcome"]["value"], site.read("data/large"));
    site.host(["trace", "s"]).says("[instructions ").says(", results ");
}

#[test]
fn a_handle_is_read_searched_selected_from_and_passed_on() {
    let rows: Vec<_> = (0..2000).map(|id| json!({"id": id, "name": format!("名 {id}")})).collect();
    let recall = |more: Value| {
        (
            "recall",
            Value::from_iter(
                more.as_object()
                    .unwrap()
                    .clone()
                    .into_iter()
                    .chain([("handle".into(), "@result:1".into())]),
            ),
        )
    };
    let write = |file, handle| ("probe_write_text", json!({"path": file, "text": handle}));
    let replies = [
        read("rows"),
        Reply::calls([write("/data/wrong", "@result:9")]),
        Reply::calls([
            recall(json!({"select": "/1500/name"})),
            recall(json!({"from": 2, "to": 3})),
            recall(json!({"search": "名 1999"})),
            write("/data/copy", "@result:1"),
            write("/data/one", "@result:1/7"),
        ]),
        Reply::text("done"),
    ];
    let (site, model) = with_model(probe_site(""), replies);
    site.configure("[agents.default]\nauto_approve = [\"*\"]");
    site.write("data/rows", format!("{:#}", json!(rows)));

    site.host(["run", "go"]).exits(0).says("there is no @result:9");

    let last = model.requests().pop().unwrap();
    let told: Vec<_> = last["messages"].as_array().unwrap()[7..10]
        .iter()
        .map(|message| &message["content"])
        .collect();
    assert_eq!(told, ["名 1500", "  {\n    \"id\": 0,\n", "8000:     \"name\": \"名 1999\"\n"]);
    assert_eq!(
        (site.read("data/copy"), site.read("data/one")),
        (site.read("data/rows"), rows[7].to_string())
    );
    assert!(last.to_string().len() < 10_000);
}

#[test]
fn a_fact_in_the_middle_of_the_first_result_is_one_call_away_fifty_steps_later() {
    let site = probe_site("");
    let model = reading(&site, 51, 170, Reply::text("unused"), find_the_code);
    plant_the_code(&site, 170);

    assert_eq!(site.host(["run", "--session", "s", "go"]).exits(0).stdout, "4711\n");

    let requests = model.requests();
    assert_eq!(requests.len(), 51 + 2);
    let messages = |request: &Value| request["messages"].as_array().unwrap().clone();
    let breaks = requests.windows(2).filter(|pair| {
        pair[0]["tools"] != pair[1]["tools"] || !messages(&pair[1]).starts_with(&messages(&pair[0]))
    });
    assert_eq!(breaks.count(), events(&site, "s", "shrunk").len());
    assert!((5..=13).contains(&events(&site, "s", "shrunk").len()));
}

#[test]
fn a_thousand_steps_stay_inside_the_window_that_the_server_tells_of() {
    let site = probe_site("");
    let model = reading(
        &site,
        1000,
        30,
        Reply::text("Asked: to read. Concluded: all is well."),
        find_the_code,
    );
    model.serve_models(json!([{"id": "mock", "max_model_len": 8000}]));
    plant_the_code(&site, 30);

    assert_eq!(site.host(["run", "Read them all."]).exits(0).stdout, "4711\n");

    for request in model.requests().iter().map(Value::to_string) {
        assert!(request.len() / 4 < 8000 && request.contains("Read them all."));
    }
}

#[test]
fn a_failed_summary_loses_nothing() {
    let site = probe_site("");
    let _model = reading(&site, 100, 3, Reply::error(400, "no"), find_the_code);
    site.configure("context_window = 3000");
    plant_the_code(&site, 2);
    site.edit("data/0", "the code", &format!("{}the code", " ".repeat(300)));

    assert_eq!(site.host(["run", "--session", "s", "go"]).exits(0).stdout, "4711\n");
    assert!(!events(&site, "s", "not_summarised").is_empty());
}

#[test]
fn a_long_chat_is_summarised_by_the_cheapest_tier() {
    let (site, model) = with_model(site(), [Reply::text(&"Indeed. ".repeat(200))]);
    let cheap = MockModel::replying([Reply::text("<think>hm</think>They talked.")]);
    site.configure(&format!(
        "tier = \"hard\"\n{}tier = \"easy\"\n[agents.default]\ncontext_budget = 1500",
        cheap.config().replace("default", "cheap")
    ));

    (0..6).for_each(|turn| {
        drop(site.host(["run", "--session", "s", &format!("turn {turn}")]).exits(0))
    });

    let last = model.requests().pop().unwrap().to_string();
    assert!(
        last.contains("]\\nThey talked.") && last.contains("turn 5") && !last.contains("turn 0"),
        "{last}"
    );
    assert!(cheap.last_told().starts_with("User: turn 0\nAssistant: Indeed."));
}

#[test]
fn of_many_tools_only_names_are_sent_and_skills_load_the_same_way() {
    let load = |name: &str| Reply::call("load", json!({"names": [name]}));
    let replies = [
        load("p7_count"),
        load("退款"),
        load("退款/../../host.toml"),
        load("退款/forms/a b.md"),
        Reply::call("p3_count", json!({})),
        Reply::text("done"),
    ];
    let (site, model) = with_model(site(), replies);
    (0..8).for_each(|number| site.install_as(&format!("p{number}"), "probe", ""));
    let skill = "\u{feff}---\r\ndescription: >\r\n  How to refund.\r\nallowed-tools: p1_count\r\n---\r\nFill in [the form](forms/a%20b.md).";
    site.write("skills/退款/skill.md", skill);
    site.write("skills/退款/forms/a b.md", "Name: ____");

    site.host(["run", "go"]).exits(0);

    let requests = model.requests();
    let offered = |step: usize| {
        requests[step]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["function"]["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (offered(0), offered(1).pop().unwrap()),
        (vec![json!("recall"), json!("remember"), json!("load")], json!("p7_count"))
    );
    assert!(requests[0]["tools"].to_string().len() < 1500);
    let first = requests[0].to_string();
    assert!(
        first.contains("p7_count")
            && first.contains("- 退款: How to refund.")
            && !first.contains("Fill in")
    );
    let told = |step: usize| {
        requests[step]["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    };
    assert!(
        told(2).starts_with("Fill in")
            && told(3).starts_with("Not found")
            && [told(4), told(5)] == ["Name: ____", "1"]
    );

    site.host(["doctor", "--offline"]).exits(0);
    site.write("skills/退款/skill.md", skill.replace("p1_count", "p1_cuont").replace("a%20b", "c"));
    site.host(["doctor", "--offline"])
        .exits(1)
        .says("did you mean `p1_count`")
        .says("refers to forms/c.md");
}
