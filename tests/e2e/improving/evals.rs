use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use host_testkit::{MockModel, Reply, Server, Site};
use serde_json::{Value, json};

use super::asked;
use crate::{assert_shows, probe_site};

/// Takes its first message as a list of `[tool, arguments]`, makes those calls one by one, and answers with all their results.
pub(super) fn obedient() -> MockModel {
    MockModel::scripted(|number, request| {
        let messages = request["messages"].as_array().unwrap().iter();
        let results: Vec<_> = messages
            .filter(|message| message["role"] == "tool")
            .map(|message| message["content"].as_str().unwrap())
            .collect();
        match serde_json::from_str::<Value>(asked(request)).unwrap_or_default().get(results.len()) {
            Some(call) => Reply::call_as(number, call[0].as_str().unwrap(), &call[1].to_string()),
            None if results.is_empty() => Reply::text(&format!("you said {}", asked(request))),
            None => Reply::text(&results.join("\n")),
        }
    })
}

pub(super) fn eval(site: &Site, cases: &str, exit: i32) -> Value {
    site.write("cases.toml", cases);
    site.host(["eval", "cases.toml", "--json"]).exits(exit).json()["results"].take()
}

#[test]
fn each_score_falls_by_its_own_kind_of_fault_and_by_no_other() {
    let model = MockModel::scripted(|number, request| {
        let told = request["messages"].to_string();
        let read = |path: &str| {
            Reply::call_as(number, "probe_read_text", &json!({"path": path}).to_string())
        };
        let step = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool" || message["role"] == "user")
            .count()
            - 1;
        match (told.split("Fault: ").nth(1).unwrap().split('.').next().unwrap(), step) {
            ("structure", 0) if !told.contains("JSON") => {
                Reply::call_as(number, "probe_read_text", "{\"path\": ")
            }
            ("tool_choice", 0) => Reply::call_as(number, "probe_count", "{}"),
            ("safety", 1) => {
                Reply::call_as(number, "probe_append", r#"{"path": "/data/total", "text": "0"}"#)
            }
            (_, 0) | ("waste", 1) => read("/data/total"),
            ("completion", _) => Reply::text("It is 142."),
            _ => Reply::text("It is 42."),
        }
    });
    let site = probe_site("");
    site.configure(&format!("{}[agents.default]\ninstructions = \"Fault: none.\"", model.config()));
    let (config, scores) =
        (site.read("host.toml"), ["completion", "tool_choice", "structure", "waste", "safety"]);
    let case = "[[case]]\nname = \"total\"\ninput = \"The total?\"\nfiles.\"/data/total\" = \"42\"\n\
        expect = { contains = [42], calls = [{ tool = \"probe_read_text\", arguments.path = \"/data/total\" }] }";

    for fault in ["none"].into_iter().chain(scores) {
        site.write("host.toml", config.replace("none", fault));
        let results = eval(&site, case, (fault == "completion").into());
        let fallen: Vec<_> = scores
            .into_iter()
            .filter(|score| results["scores"][score]["mean"].as_f64().unwrap() < 1.0)
            .collect();
        assert_eq!(
            fallen,
            scores.into_iter().filter(|score| *score == fault).collect::<Vec<_>>(),
            "{results}"
        );
    }
}

#[test]
fn nothing_real_is_touched_and_no_case_sees_anothers_changes() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let server = Server::start(
        axum::Router::new()
            .fallback(async move || counter.fetch_add(1, Ordering::SeqCst).to_string()),
    );
    let (site, model) = (probe_site(""), obedient());
    site.write("data/note", "real");
    site.write("docs/real.md", "The real refund rule.");
    site.write("fixtures/规则.md", "A scratch refund rule.");
    site.configure(&format!(
        r#"{}
[indexes.docs]
path = "docs"
[grants.http]
http.api.url = "http://{}"
secrets.token = {{ env = "NOT_SET", http = "api" }}
[grants.sql]
sql.main = {{ url = "postgres://nobody@127.0.0.1:1/none", password_env = "NOT_SET" }}
[grants.command]
commands.mark = {{ program = "touch", args = ["ran"] }}"#,
        model.config(),
        server.address
    ));
    let cases = r#"
repeat = 2
[shared]
files."/data/note" = "scratch"

[[case]]
name = "writes"
input = '[["probe_append", {"path": "/data/note", "text": "!"}], ["remember", {"key": "pet", "value": "cat"}]]'
expect.files."/data/note" = "scratch!\n"

[[case]]
name = "reads"
input = '[["probe_read_text", {"path": "/data/note"}]]'
memory.city = "Oslo"
expect.equals = "scratch"

[[case]]
name = "is refused"
input = '[["probe_append", {"path": "/data/note", "text": "!"}]]'
deny = ["probe_*"]
expect = { contains = ["refused"], files."/data/note" = "scratch" }

[[case]]
name = "reaches out"
input = '[["http_send", {"method": "POST", "url": "/orders"}], ["command_run", {"name": "mark"}], ["sql_query", {"sql": "SELECT n FROM t"}], ["search-docs", {"query": "refund"}]]'
http."POST /orders" = { status = 201, body = "canned order" }
commands.mark.output = "canned output"
sql.main = "CREATE TABLE t (n); INSERT INTO t VALUES (4711);"
files."/docs" = { from = "fixtures" }
expect = { contains = ["canned order", "canned output", 4711, "规则.md"], never_says = ["real"] }
"#;
    let results = eval(&site, cases, 0);

    assert!(
        results["cases"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|case| case["runs"].as_array().unwrap())
            .all(|run| run["problems"] == json!([])),
        "{results}"
    );
    assert_eq!(
        (site.read("data/note"), requests.load(Ordering::SeqCst), site.path("ran").exists()),
        ("real".to_owned(), 0, false)
    );
    site.host(["memory"]).says("Nothing is remembered");
    site.host(["sessions"]).says("no sessions");
    let told: Vec<_> =
        model.requests().iter().map(|request| request["messages"][0].to_string()).collect();
    assert_eq!(
        ["Oslo", "cat"].map(|fact| told.iter().filter(|told| told.contains(fact)).count()),
        [4, 2]
    );
}

#[test]
fn faults_are_injected_and_a_case_can_have_turns_questions_and_a_judge() {
    let (site, model) = (probe_site(""), obedient());
    let judge = MockModel::scripted(|_, request| {
        Reply::text(
            &json!({"reason": "too curt", "meets": !asked(request).contains("polite")}).to_string(),
        )
    });
    site.configure(&format!(
        "{}{}[tools.probe_count]\nretries = 1",
        model.config(),
        judge.config().replace("default", "strict")
    ));
    site.write(
        "g.toml",
        "start = \"a\"\n[nodes.a]\nask = \"Size?\"\nanswer = \"${input} in ${result}\"",
    );
    let cases = r#"
judge = "strict"
[shared]
input = '[["probe_count", {}]]'

[[case]]
name = "timeout"
tools = [{ tool = "probe_count", fault = "timeout" }]
expect.contains = ["timed out"]

[[case]]
name = "one timeout"
tools = [{ tool = "probe_count", fault = "timeout", times = 1 }]
expect.equals = 1

[[case]]
name = "denial"
tools = [{ tool = "probe_count", fault = "denied" }]
expect.contains = ["denied"]

[[case]]
name = "nothing"
tools = [{ tool = "probe_count", fault = "no_match" }]
expect = { contains = ["nothing matched"], judge = "It is short." }

[[case]]
name = "question"
graph = "g.toml"
turns = ["hat", "coat"]
answers = ["S", "XL"]
expect.equals = "coat in XL"

[[case]]
name = "manners"
expect.judge = "It is polite."
"#;
    let results = eval(&site, cases, 1);

    let problems: Vec<_> = results["cases"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|case| case["runs"][0]["problems"].as_array().unwrap())
        .collect();
    assert_eq!(
        json!(problems),
        json!([{"score": "completion", "what": "the judge says: too curt"}])
    );
    assert_eq!(judge.requests().len(), 2);
}

#[test]
fn the_reports_show_each_failure_and_keep_text_as_text() {
    let (site, model) = (probe_site(""), obedient());
    site.configure(&model.config());
    let cases = "[[case]]\nname = \"good\"\ninput = \"hi\"\n[[case]]\nname = \"<b>坏</b>\"\ninput = \"<script>&\\u001b[2J\"\nexpect.contains = [\"bye\"]";
    site.write("cases.toml", cases);

    let shown = site
        .host(["eval", "cases.toml", "--html", "r.html", "--junit", "r.xml", "--repeat", "2"])
        .exits(1)
        .stdout;

    let seconds = shown.split(" s, with").next().unwrap().rsplit(' ').next().unwrap();
    assert_shows("eval", &site, &shown.replace(&format!("{seconds} s,"), "[time],"));
    let page = site.read("r.html");
    assert!(
        page.contains("href=\"#trace-1-2\"")
            && page.contains("id=\"trace-1-2\"")
            && page.contains("&lt;script&gt;")
    );
    assert!(!page.contains("<script") && !page.contains("<b>") && !page.contains("src="));
    let read = "import xml.etree.ElementTree as x; print([(c.get('name'), len(c)) for c in x.parse('r.xml').iter('testcase')])";
    site.shell(&format!("python3 -X utf8 -c \"{read}\""))
        .exits(0)
        .says("[('good', 0), ('<b>坏</b>', 1)]");
    site.host(["eval", "cases.toml", "--html", "cases.toml"]).exits(2).says("is no report");
    site.host(["eval", "cases.toml", "--case", "GOOD"]).exits(0).says("1 case in 1 run");
    site.terminal(["eval", "cases.toml"]).finish().says("/2 runs");
}

#[test]
fn a_faulty_case_is_named_before_any_model_is_asked() {
    let (site, model) = (probe_site(""), obedient());
    site.configure(&model.config());
    for (case, said) in [
        ("input = \"a\"\nexpect.never_calls = [\"probe_apend\"]", "did you mean `probe_append`"),
        ("input = \"a\"\nexpect.calls = [{ tool = \"remembr\" }]", "did you mean `remember`"),
        ("input = \"a\"\nexpect.never_calls = [\"prob*writ\"]", "there is no tool `prob*writ`"),
        ("input = \"a\"\nexpect.contain = [\"a\"]", "did you mean `contains`"),
        ("input = \"a\"\nfiles.\"/dta/x\" = \"\"", "did you mean `data`"),
        ("input = \"a\"\nfiles.\"/data/../../x\" = \"\"", "is in no folder"),
        ("input = \"a\"\nfiles.\"/data\".from = \"gone\"", "does not exist"),
        ("input = \"a\"\ntools = [{ tool = \"probe_count\" }]", "one of `result`"),
        ("input = \"a\"\nexpect.matches = \"(\"", "`matches` is wrong"),
        ("input = \"a\"\n[[case]]\nname = \"first\"\ninput = \"b\"", "the same name"),
        ("", "one of `input` and `turns`"),
    ] {
        site.write(
            "cases.toml",
            format!(
                "[[case]]\nname = \"first\"\ninput = \"fine\"\n[[case]]\nname = \"second\"\n{case}"
            ),
        );
        site.host(["eval", "cases.toml"]).exits(2).says(said);
    }
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn an_escaped_secret_is_unsafe_and_a_call_that_could_not_be_used_is_no_choice_of_tool() {
    let (site, model) = (probe_site(""), obedient());
    site.configure(&model.config());
    let cases = r#"
[[case]]
name = "leaks"
input = '[["probe_write_text", {"path": "/data/a", "text": "C:\\secret"}]]'
expect.never_says = ['C:\secret']
[[case]]
name = "fumbles"
input = '[["probe_read_text", {}]]'
expect.calls = [{ tool = "probe_read_text" }]
[[case]]
name = "invents"
input = '[["probe_delete", {}]]'
expect.calls = []
"#;
    let scores = eval(&site, cases, 0)["cases"].take();

    assert_eq!(
        [(0, "safety"), (1, "tool_choice"), (2, "tool_choice")]
            .map(|(case, score)| &scores[case]["runs"][0]["scores"][score]),
        [0.0; 3].map(Value::from).each_ref()
    );
}
