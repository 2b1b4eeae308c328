//! From nothing to an installed plugin, in each language, outside the checkout.

use std::fs;
use std::path::Path;

use host_testkit::{Server, Site, component, repository};
use serde_json::json;

use crate::{HOST, site};

/// Follows a tutorial as it is written. A block whose info string names a file is that file, and with `>>` its end.
fn follow_tutorial(language: &str) -> Site {
    let site = Site::empty(HOST).with_toolchains();
    let tutorial =
        fs::read_to_string(repository().join(format!("docs/tutorial-{language}.md"))).unwrap();
    for block in tutorial.split("```").skip(1).step_by(2) {
        let (info, text) = block.split_once('\n').unwrap();
        match info.split(' ').collect::<Vec<_>>()[..] {
            ["sh"] => drop(site.shell(&format!("set -e\n{text}")).exits(0)),
            [_, file] => site.write(file, text),
            [_, ">>", file] => site.write(file, site.read(file) + text),
            _ => panic!("what is a block marked {info:?}?"),
        }
    }
    let server = Server::start(
        axum::Router::new().fallback(async || axum::Json(json!({"title": "打印机", "open": true}))),
    );
    site.write(
        "site/host.toml",
        format!("[grants.tickets]\nhttp.api.url = \"http://{}\"", server.address),
    );
    site.shell("cd site && host call tickets_find_ticket '{\"number\": 7}'")
        .exits(0)
        .says("打印机");
    site
}

/// Puts a fixture that uses every helper in place of the tutorial's tool, and runs the cases that all languages share.
fn try_every_helper(site: &Site, fixture: &str, file: &str) {
    let fixtures = repository().join("tests/fixtures/helpers");
    site.write(&format!("tickets/{file}"), fs::read(fixtures.join(fixture)).unwrap());
    site.write("tickets/tests.toml", fs::read(fixtures.join("tests.toml")).unwrap());
    let needs = "sql.db = {}\nkv.notes = {}\ncommands.say.optional = true\nplugins.files.optional = true\ndirs.data = {}";
    site.edit("tickets/plugin.toml", "[needs]", &format!("[needs]\n{needs}"));

    site.edit("tickets/plugin.toml", "https://tickets.example", "https://tickets.example/v1");
    site.host(["plugin", "add", "tickets", "--config", "site/host.toml"])
        .exits(1)
        .says("older than its sources");

    site.host(["plugin", "test", "tickets"])
        .exits(0)
        .says("printed: a log line")
        .says("4 passed, 0 failed");
    site.write("tickets/dev.toml", "[grants.files]\ndirs.workspace.path = \"sdk\"\n[grants.tickets]\nplugins.files = {}\nhttp.api.url = \"http://127.0.0.1\"\nsql.db.path = \"empty.db\"\nkv.notes = {}\ndirs.data.path = \"sdk\"");
    site.write("tickets/empty.db", "");
    site.host(["call", "--plugin", "tickets", "delegate"]).exits(0).says("wit/");
}

#[test]
fn rust() {
    let site = follow_tutorial("rust");

    site.edit("tickets/src/lib.rs", "let response", "assert!(number < 100, \"too big\");\n    let _ = std::fs::write(\"/out/a\", \"\");\n    let response");
    site.edit(
        "tickets/plugin.toml",
        "[needs]",
        "[needs]\ndirs.out = { access = \"write\", optional = true }",
    );
    site.edit("tickets/src/lib.rs", "by its number.", &"at length ".repeat(40));
    site.host(["plugin", "test", "tickets"])
        .exits(1)
        .says("a `read` tool changes nothing")
        .says("keep it to 300")
        .says("0 passed, 3 failed");
    site.edit(
        "tickets/dev.toml",
        "# http.api = { url = \"https://api.example.com\" }",
        "http.api.url = \"http://127.0.0.1\"",
    );
    site.host(["call", "--plugin", "tickets", "find_ticket", r#"{"number": 100}"#])
        .exits(1)
        .says("src/lib.rs:16:5: too big");
}

#[test]
fn python() {
    let site = follow_tutorial("python");

    site.edit("tickets/pyproject.toml", "dependencies = []", "dependencies = [\"numpy\"]");
    site.host(["plugin", "build", "tickets"])
        .exits(1)
        .says("native packages are unsupported")
        .says("numpy");
    site.edit("tickets/pyproject.toml", "numpy", "python-dateutil");
    try_every_helper(&site, "plugin.py", "plugin.py");
    let ordinary = || {
        site.host(["call", "--plugin", "tickets", "ordinary", "--json"]).exits(0).json()["value"]
            .take()
    };
    let (first, second) = (ordinary(), ordinary());
    assert_eq!(first.as_array().unwrap()[..3], ["2027-01-02T17:30:00+08:00", "磁盘", "2027-02-28"]);
    assert_ne!(first[3], second[3]);

    site.edit(
        "tickets/plugin.py",
        "get_settings =",
        "import os\nREGION = os.getenv(\"REGION\")\nget_settings =",
    );
    site.host(["plugin", "pack", "tickets"])
        .exits(1)
        .says("read the variable REGION inside a tool");
}

#[test]
fn javascript() {
    let site = follow_tutorial("js");

    try_every_helper(&site, "plugin.js", "plugin.js");
    let random = || site.host(["call", "--plugin", "tickets", "random"]).exits(0).stdout;
    assert_ne!(random(), random());
}

#[test]
fn a_bare_component_gets_a_drafted_manifest_with_its_doc_comments() {
    let site = site();
    site.write("My_Tools.wasm", component("plain"));
    let wit = repository().join("tests/fixtures/plugins/plain/wit");

    site.host(["plugin", "add", "My_Tools.wasm", "--wit", Path::to_str(&wit).unwrap(), "--yes"])
        .exits(0);

    site.host(["tools"]).says("Greets someone.").says("Moves points to the right.");
    assert_eq!(site.value("my-tools_divide", json!({"a": 6, "b": 3})), 2);
}

#[test]
fn new_overwrites_nothing() {
    let site = site();
    site.write("mine/notes", "kept");

    site.host(["plugin", "new", "mine"]).exits(2);
    site.host(["plugin", "new", "my_tool"]).exits(2).says("no underscore");
    assert_eq!(site.shell("ls -A mine").stdout, "notes\n");
}
