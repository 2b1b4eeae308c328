//! Graphs that run: waits, crashes, nesting and routing.

use host_testkit::{MockModel, Reply, Site, eventually};
use serde_json::json;

use crate::{events, probe_site, site, with_model};

const RUN: [&str; 5] = ["run", "--graph", "graphs/g.toml", "--session", "s"];

fn graph_site(graph: &str, settings: &str) -> Site {
    let site = probe_site("");
    site.write("graphs/g.toml", graph);
    site.configure(&format!("[graphs.g]\n{settings}"));
    site
}

#[test]
fn killed_at_any_node_it_goes_on_and_repeats_none_that_had_finished() {
    let nodes = [
        ("a", r#"["b1", "c"], join = "d""#),
        ("b1", "\"b2\""),
        ("b2", "\"d\""),
        ("c", "\"d\""),
        ("d", "\"end\""),
    ];
    for (victim, _) in nodes {
        let node = |(name, next)| {
            let then = if name == victim { ", then = \"sleep\"" } else { "" };
            format!(
                "nodes.{name} = {{ tool = \"probe_append\", arguments = {{ path = \"/data/{name}\", text = \"x\"{then} }}, next = {next} }}\n"
            )
        };
        let site = graph_site(
            &format!("start = \"a\"\n{}", nodes.map(node).concat()),
            "auto_approve = [\"*\"]",
        );
        let running = site.spawn(RUN);
        eventually("the node", || {
            std::fs::read(site.path(format!("data/{victim}"))).is_ok_and(|text| !text.is_empty())
        });
        running.kill();

        let mut report = site.host(["resume", "s", "--json"]).exits(3).json();
        while let Some(wait) = report["waits"].get(0) {
            let file = wait["question"]["unknown_outcome"]["execution"]["arguments"]["path"]
                .as_str()
                .unwrap();
            let has_happened =
                std::fs::read(site.path(&file[1..])).is_ok_and(|text| !text.is_empty());
            report = site
                .host([
                    "answer",
                    "s",
                    if has_happened { "happened" } else { "again" },
                    "--wait",
                    &wait["id"].to_string(),
                    "--json",
                ])
                .json();
        }

        assert_eq!(report["status"], "done");
        assert_eq!(nodes.map(|(name, _)| site.read(&format!("data/{name}"))), ["x\n"; 5]);
        assert_eq!(events(&site, "s", "transition").len(), 5);
    }
}

#[test]
fn questions_and_approvals_wait_side_by_side() {
    let site = graph_site(
        r#"start = "fork"
        nodes.fork = { next = ["how_many", "write"], join = "report" }
        nodes.how_many = { ask = "How many?", output_schema = { type = "integer" }, into = "n", next = "report" }
        nodes.write = { tool = "probe_append", arguments = { path = "/data/out", text = "x" }, next = "report", on_error = [{ kind = "denied", answer = "${error.message}" }] }
        nodes.report.answer = "${n + 1}""#,
        "",
    );
    let waits =
        site.host(RUN.into_iter().chain(["--json"])).exits(3).says("How many?").json()["waits"]
            .take();
    let [question, approval] = [0, 1].map(|index| waits[index]["id"].to_string());

    site.host(["approve", "s"]).exits(2).says("several open questions");
    site.host(["approve", "s", "--wait", &question]).exits(2).says("host answer s");
    site.host(["answer", "s", "many", "--wait", &question])
        .exits(2)
        .says("is not of type \"integer\"");
    site.host(["approve", "s", "--wait", &approval]).exits(3);
    site.edit("graphs/g.toml", "n + 1", "n + 2");
    site.host(["answer", "s", "-5"]).exits(1).says("has changed since this run began");
    site.edit("graphs/g.toml", "n + 2", "n + 1");
    assert_eq!(site.host(["resume", "s"]).exits(0).stdout, "-4\n");
    assert_eq!(site.read("data/out"), "x\n");
}

#[test]
fn a_graph_cannot_approve_itself_or_be_written_by_its_tools() {
    let graph = "start = \"a\"\nnodes.a = { tool = \"probe_write_text\", arguments = { path = \"/data/a\", text = \"\" } }";
    let site = graph_site(graph, "auto_approve = [\"*\"]");
    site.write("strangers/g.toml", graph);
    site.write("data/g.toml", graph);

    site.host(["run", "--graph", "g"]).exits(0);
    site.host(["run", "--graph", "strangers/g.toml"]).exits(3);
    let refused = site.host(["run", "--graph", "data/g.toml"]).says("the graph");
    assert!(matches!(refused.code, Some(1 | 2)));
}

#[test]
fn a_map_keeps_its_order_and_an_error_takes_the_edge_of_its_kind() {
    let site = graph_site(
        r#"start = "read"
        input_schema = { type = "array" }
        [nodes.read]
        map = "input"
        tool = "probe_read_text"
        arguments.path = "/data/${item}"
        on_error = [{ kind = "timeout", answer = "slow" }, { kind = "not_found", answer = "${error.kind} ${error.message.split(':')[0]}" }]"#,
        "",
    );
    (0..30).for_each(|n| site.write(&format!("data/{n}"), n.to_string()));
    let run = |input: &str| site.host(["run", "--graph", "g", input]);

    let all: Vec<_> = (0..30).rev().collect();
    assert_eq!(
        run(&json!(all).to_string()).exits(0).json(),
        json!(all.iter().map(i32::to_string).collect::<Vec<_>>())
    );
    assert_eq!(run("[1, 99, 2, 98]").exits(0).stdout, "not_found item 1\n");
    run("1").exits(2).says("the input does not fit");
}

#[test]
fn a_cycle_ends_at_its_bound_with_what_it_has() {
    let site = graph_site(
        "start = \"a\"\nstate.n = 0\nnodes.a = { set.n = \"n + 1\", next = \"a\", max_visits = 600 }",
        "",
    );
    site.host(RUN).exits(4).says("its limit of 600 visits is reached").says("- n: 600");
}

#[test]
fn a_graph_that_failed_for_want_of_its_model_goes_on_from_there() {
    let site = graph_site(
        "start = \"a\"\nnodes.a = { tool = \"probe_count\", next = \"b\" }\nnodes.b.prompt = \"hi\"",
        "",
    );
    let (site, _model) = with_model(site, [Reply::error(401, "no key"), Reply::text("hello")]);

    site.host(RUN).exits(1).says("node `b` of `g`").says("no key");
    assert_eq!(site.host(["resume", "s"]).exits(0).stdout, "hello\n");
    assert_eq!(events(&site, "s", "intent").len(), 1);
}

#[test]
fn an_approval_and_a_budget_hold_through_a_loop_in_a_graph_in_a_loop() {
    let graph = r#"description = "Files a note."
        start = "fork"
        input_schema = { type = "object", required = ["note"] }
        nodes.fork.next = ["clerk"]
        nodes.clerk = { agent = "clerk", input = "Write ${input.note}", into = "said" }"#;
    let replies = [
        Reply::call("graph-g", json!({"note": "milk"})),
        Reply::call("probe_append", json!({"path": "/data/out", "text": "milk"})),
        Reply::text("written"),
        Reply::text("all done"),
    ];
    let (site, model) = with_model(graph_site(graph, ""), replies);
    site.configure("[agents.default]\ntools = []\ngraphs = [\"g\"]\nauto_approve = [\"*\"]\n[agents.clerk]\ntools = [\"probe_append\"]");

    site.host(["run", "--session", "s", "a secret"])
        .exits(3)
        .says("probe_append [once] needs approval");
    let report = site.host(["approve", "s", "--json"]).exits(0).json();

    assert_eq!(
        (&report["answer"], &report["usage"]["output_tokens"]),
        (&json!("all done"), &json!(40))
    );
    assert_eq!(
        (site.read("data/out"), model.last_told()),
        ("milk\n".to_owned(), r#"{"said":"written"}"#.to_owned())
    );
    assert!(!model.requests()[2].to_string().contains("a secret"));
}

#[test]
fn a_subagent_spends_its_parents_budget() {
    let site = probe_site("");
    let model = MockModel::scripted(|number, request| match (number, request.get("tools")) {
        (0, _) => Reply::call("agent-helper", json!({"input": "count for ever"})),
        (_, Some(_)) => Reply::call("probe_key", json!({})),
        (_, None) => Reply::text("so far"),
    });
    site.configure(&format!(
        "{}[agents.default]\nsubagents = [\"helper\"]\nmax_tokens = 1000\n[agents.helper]",
        model.config()
    ));

    let report = site.host(["run", "--json", "go"]).exits(4).json();

    assert!((700..=1000).contains(&(model.requests().len() * 110)), "{report}");
    site.configure("subagents = [\"default\"]");
    site.host(["doctor", "--offline"]).exits(1).says("agent default calls itself");
}

#[test]
fn a_reply_that_fails_its_check_moves_up_a_tier_and_stats_say_so() {
    let (site, small, large) = (
        site(),
        MockModel::replying([Reply::text("many")]),
        MockModel::replying([Reply::text("3")]),
    );
    site.configure(&format!(
        "{}tier = \"easy\"\nprice = {{ input = 1, output = 2 }}",
        small.config().replace("default", "small")
    ));
    site.configure(&format!(
        "{}tier = \"hard\"\nprice = {{ input = 100, output = 200 }}",
        large.config().replace("default", "large")
    ));
    site.write(
        "g.toml",
        r#"start = "low"
        nodes.low = { map = "lists.range(20)", prompt = "${item}?", difficulty = "easy", output_schema.type = "integer", next = "high" }
        nodes.high = { map = "lists.range(20)", prompt = "${item}?", difficulty = "medium", answer = "${size(result)}" }"#,
    );

    assert_eq!(site.host(["run", "--graph", "g.toml"]).exits(0).stdout, "20\n");

    assert_eq!([small.requests().len(), large.requests().len()], [20, 40]);
    crate::assert_shows("stats", &site, &site.host(["stats"]).exits(0).stdout);
}

#[test]
fn a_prompt_that_has_its_reply_is_not_sent_again_after_a_kill_beside_one_that_hangs() {
    let site = graph_site(
        "start = \"a\"\nnodes.a = { map = \"['quick', 'slow']\", prompt = \"${item}\" }",
        "",
    );
    let model = MockModel::scripted(|number, request| {
        match number < 2 && request.to_string().contains("slow") {
            true => Reply::stall(),
            false => Reply::text("ok"),
        }
    });
    site.configure(&model.config());
    let running = site.spawn(RUN);
    eventually("the quick reply", || {
        model.requests().len() == 2 && !events(&site, "s", "replied").is_empty()
    });
    running.kill();

    site.host(["resume", "s"]).exits(0);
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_branch_that_fails_is_not_hidden_by_an_answer_or_a_question() {
    let site = graph_site(
        r#"start = "fork"
        state.since = 2026-01-02
        nodes.fork.next = ["fine", "write", "deep"]
        nodes.fine.answer = "fine"
        nodes.write = { tool = "probe_append", arguments = { path = "/data/out", text = "x" } }
        nodes.deep = { set.since = "[since]", next = "deep", max_visits = 200 }"#,
        "",
    );
    site.host(RUN).exits(1).says("`since` is nested over 100 deep");
    site.host(["approve", "s"]).exits(2).says("waits for nothing");
    site.host(["trace", "s"]).says(r#"{"since":["2026-01-02"]}"#);
}

#[test]
fn a_cache_gives_nothing_of_a_braked_tool_and_no_grant_reaches_an_inner_graph() {
    let site =
        graph_site("start = 'a'\nnodes.a = { tool = 'probe_count', cache.max_age = '1h' }", "");
    let run = |session| site.host(["run", "--graph", "g", "--session", session, "x"]);
    ["first", "second"].map(run).into_iter().for_each(|ran| drop(ran.exits(0)));
    assert_eq!(events(&site, "second", "cached").len(), 1);

    site.host(["brake", "on", "--tool", "probe_count"]).exits(0);
    site.forgo_replay("third");
    run("third").exits(130).says("a brake is on");

    site.write("graphs/g.toml", "start = 'a'\nnodes.a.graph = '../data/inner.toml'");
    site.write("data/inner.toml", "start = 'a'\nnodes.a.value = '1'");
    site.call("probe_count", json!({})).exits(1).says("a graph");
}
