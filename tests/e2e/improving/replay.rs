//! That recorded sessions replay the same is checked for every test, by the kit. These are the ones that must not.

use host_testkit::{Reply, Site};
use serde_json::json;

use crate::{assert_shows, probe_site, with_model};

fn departure(site: &Site, options: &[&str]) -> (String, String) {
    let replayed =
        site.host(["replay", "s", "--json"].iter().chain(options).copied()).exits(1).json();
    ["path", "diff"].map(|part| replayed[0]["departure"][part].as_str().unwrap().to_owned()).into()
}

#[test]
fn a_replay_asks_no_model_repeats_no_effect_and_shows_a_changed_prompt_or_approval() {
    let append = Reply::calls([
        ("probe_append", json!({"path": "/data/out", "text": "a"})),
        ("remember", json!({"key": "tea", "value": "green"})),
    ]);
    let (site, model) = with_model(
        probe_site(""),
        [Reply::call("probe_count", json!({})), append, Reply::text("Done.")],
    );
    site.configure("[agents.default]\ninstructions = \"Be brief.\\nBe kind.\"");
    site.host(["run", "--session", "s", "go"]).exits(3);
    site.host(["approve", "s"]).exits(0);
    site.host(["memory", "delete", "--all"]).exits(0);
    site.host(["brake", "on"]).exits(0);

    site.host(["replay", "--last", "5"]).exits(0).says("1 of 1 session replayed the same");
    assert_eq!((model.requests().len(), site.read("data/out")), (3, "a\n".to_owned()));
    site.host(["memory"]).says("Nothing is remembered");

    site.edit("host.toml", "Be kind.", "Be firm.");
    assert_shows("replay_of_a_changed_prompt", &site, &site.host(["replay", "s"]).exits(1).stdout);

    site.edit("host.toml", "Be firm.\"", "Be kind.\"\nauto_approve = [\"*\"]");
    assert_eq!(departure(&site, &[]).0, "step:2/call:0");

    site.edit("host.toml", "auto_approve = [\"*\"]", "max_steps = 1");
    assert!(departure(&site, &[]).1.contains("+limit_reached.reason: the limit of 1 step"));

    site.edit("host.toml", "max_steps = 1", "");
    site.edit("host.toml", "\"mock\"", "\"mock\"\nextra_body.temperature = 2");
    assert!(departure(&site, &[]).1.contains("+configured.extra_body"));
    site.edit("host.toml", "\"mock\"", "\"other\"");
    assert!(departure(&site, &[]).1.contains("+configured.model: other"));
}

#[test]
fn a_changed_edge_schema_or_template_is_caught_at_its_node() {
    let graph = r#"
start = "count"
[nodes.count]
tool = "probe_count"
into = "n"
next = "fork"
[nodes.fork]
value = "n"
edges = [{ when = "n == 1", next = ["left", "right"], join = "last" }]
next = "last"
[nodes.left]
prompt = "Left of ${input}"
output_schema.type = "integer"
next = "last"
[nodes.right]
tool = "probe_write_text"
arguments = { path = "/data/out", text = "right" }
next = "last"
[nodes.last]
value = "'the end'"
"#;
    let (site, _model) = with_model(probe_site(""), [Reply::text("7")]);
    site.write("g.toml", graph);
    site.host(["run", "--session", "s", "--graph", "g.toml", "here"]).exits(3);
    site.host(["approve", "s"]).exits(0);

    for (old, new, place, shown) in [
        ("n == 1", "n == 2", "step:2", "+transition.next.node: last"),
        (
            "\"integer\"",
            "\"number\"",
            "step:3/branch:0/step:1/scope:left/step:1",
            "{\"type\":\"number\"}",
        ),
        ("Left of", "Port of", "step:3/branch:0/step:1/scope:left", "+input.text: Port of here"),
        (
            "text = \"right\"",
            "text = \"wrong\"",
            "step:3/branch:1/step:1/scope:right/call:0",
            "text: wrong",
        ),
        ("the end", "no end", "step:4", "no end"),
    ] {
        site.write("g.toml", graph.replace(old, new));
        let (path, diff) = departure(&site, &[]);
        assert_eq!(path, format!("step:1/scope:g/{place}"));
        assert!(diff.contains(shown), "{diff}");
    }
    site.shell("rm g.toml").exits(0);
    assert!(departure(&site, &[]).1.contains("It cannot run: the graph"));
    site.write("g.toml", format!("# A remark.\n{graph}"));
    site.host(["replay", "s"]).exits(0);
}

#[test]
fn live_tools_show_what_an_upgrade_answers_and_change_nothing() {
    let calls = [
        ("probe_append", json!({"path": "/data/out", "text": "a"})),
        ("probe_read_text", json!({"path": "/data/in"})),
    ];
    let (site, _model) = with_model(probe_site(""), [Reply::calls(calls), Reply::text("Done.")]);
    site.write("data/in", "one\ntwo");
    site.host(["run", "--session", "s", "go"]).exits(3);
    site.host(["approve", "s"]).exits(0);

    site.edit("plugins/probe.toml", "1.0.0", "1.0.1");
    site.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    site.host(["replay", "s", "--tools", "live"]).exits(0);

    site.write("data/in", "one\nthree");
    site.host(["replay", "s"]).exits(0);
    let (path, diff) = departure(&site, &["--tools", "live"]);
    assert_eq!(path, "step:1/call:1");
    assert!(
        diff.contains("-finished.outcome.value: two\n+finished.outcome.value: three"),
        "{diff}"
    );
    assert_eq!(site.read("data/out"), "a\n");

    site.install(
        "probe",
        "[needs]\ndirs.data.access = \"write\"\n[tools.read_text]\nparameters.path = \"Absolute.\"",
    );
    let (path, diff) = departure(&site, &[]);
    assert_eq!(path, "step:1");
    assert!(
        diff.contains(
            "+framed.tools.probe_read_text.parameters.properties.path.description: Absolute."
        ),
        "{diff}"
    );
}
