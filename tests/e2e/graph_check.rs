//! What is found in a graph before it runs.

use crate::{assert_shows, probe_site, site};

#[test]
fn each_fault_has_its_line_and_its_fix() {
    let graphs = [
        "[nodes.a]\ntool = \"probe_cuont\"",
        "[nodes.a]\ntool = \"probe_read_text\"\narguments = { path = 3, text = \"${input}\" }",
        "[nodes.a]\ntool = \"files_list\"\narguments = { depth = \"${input} deep\" }",
        "[nodes.a]\nedges = [{ when = \"input == ''\", next = \"b\" }]\nnext = \"c\"\n[nodes.b]\nset.x = \"1\"\nnext = \"c\"\n[nodes.c]\nanswer = \"${x}${inptu}\"",
        "[nodes.a]\ntool = \"probe_count\"\ninto = \"n\"\non_error = [{ answer = \"${n}\" }]",
        "[nodes.a]\nnext = [\"b\", \"c\"]\n[nodes.b]\nset.x = \"1\"\n[nodes.c]\nset.x = \"2\"",
        "[nodes.a]\nnext = [\"b\", \"c\"]\n[nodes.b]\nset.x = \"1\"\n[nodes.c]\nset.y = \"x\"",
        "[nodes.a]\nnext = [\"b\", \"c\"]\n[nodes.b]\nnext = \"c\"\n[nodes.c]\ntool = \"probe_count\"",
        "[nodes.a]\nprompt = \"\"\ninstructions = \"${input}\"",
        "[nodes.a]\n[nodes.b]",
        "[nodes.a]\nedges = [{ when = \"true\", next = \"end\" }]",
        "[nodes.a]\nnext = \"b\"\n[nodes.b]\nnext = \"a\"",
        "[nodes.a]\nnext = \"a\"\nmax_visits = 2\non_error = [{ kind = \"limit\", next = \"a\" }]",
        "[nodes.a]\nvalue = \"1 +\"\nnext = \"b\"",
        "[nodes.a]\ntool = \"probe_count\"\nprompt = \"hi\"\nnext = \"ned\"",
        "[nodes.a]\ntool = \"probe_append\"\ncache = { max_age = \"1h\" }",
        "[nodes.a]\ngraph = \"g.toml\"",
        "[nodes.a]\nagent = \"nobody\"",
    ];
    let (site, mut shown) = (probe_site(""), String::new());
    for graph in graphs {
        site.write("g.toml", format!("start = \"a\"\n{graph}"));
        let checked = site.host(["graph", "check", "g.toml"]).exits(1).stderr;
        site.host(["run", "--graph", "g.toml", "--dir", "data"])
            .exits(2)
            .says(checked.lines().next().unwrap().trim_start_matches("fault: "));
        shown += &format!("{graph}\n{checked}\n");
    }
    assert_shows("graph faults", &site, &shown);
    site.configure("[graphs.g]\nfile = \"g.toml\"");
    site.host(["doctor"]).exits(1).says("there is no agent `nobody`");
}

#[test]
fn a_graph_is_drawn_with_the_path_that_a_session_took() {
    let site = site();
    site.write(
        "g.toml",
        r#"start = "a"
        nodes.a = { edges = [{ when = 'input == "<b>"', next = "是" }], next = "no", on_error = [{ answer = "" }] }
        nodes."是".answer = "yes"
        nodes.no.answer = "no""#,
    );
    site.host(["run", "--graph", "g.toml", "--session", "s", "<b>"]).exits(0);
    assert_shows(
        "mermaid",
        &site,
        &site.host(["graph", "show", "g.toml", "--session", "s"]).exits(0).stdout,
    );
}

#[test]
fn a_test_whose_path_or_results_are_wrong_fails() {
    let site = site();
    site.write(
        "g.toml",
        r#"start = "a"
        nodes.a = { tool = "any_tool", on_error = [{ kind = "timeout", next = "b" }] }
        nodes.b.ask = "What now?"
        tests = [{ name = "wrong", results = [{ node = "a", error = "timeout" }, { node = "c" }], path = ["a"] }]"#,
    );
    let failed = site.host(["graph", "test", "g.toml"]).exits(1);
    failed
        .says("the path was a, b, and not a")
        .says("no result is given for `b`")
        .says("`c` was never used");
}
