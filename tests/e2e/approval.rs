//! Calls that wait for a person.

use host_testkit::{MockModel, Reply, Site, eventually};
use serde_json::json;

use crate::{assert_shows, probe_site, site, with_model};

fn append(text: &str) -> Reply {
    Reply::call("probe_append", json!({"path": "/data/out", "text": text}))
}

fn waiting_site(replies: impl Into<Vec<Reply>>) -> (Site, MockModel) {
    let (site, model) = with_model(probe_site(""), replies);
    site.host(["run", "--session", "s", "go"]).exits(3);
    assert!(!site.path("data/out").exists());
    (site, model)
}

/// Session `s` is in the middle of a `once` call that has had its effect.
fn site_with_a_hanging_effect() -> (Site, MockModel, host_testkit::Running) {
    let hang =
        Reply::call("probe_append", json!({"path": "/data/out", "text": "x", "then": "sleep"}));
    let (site, model) = with_model(probe_site(""), [hang, Reply::text("done")]);
    site.configure("[agents.default]\nauto_approve = [\"probe_append\"]");
    let running = site.spawn(["run", "--session", "s", "go"]);
    eventually("the effect", || {
        std::fs::read(site.path("data/out")).is_ok_and(|text| !text.is_empty())
    });
    (site, model, running)
}

#[test]
fn an_approval_covers_one_execution() {
    let (site, _model) =
        with_model(probe_site(""), [append("x"), append("x"), Reply::text("done")]);

    assert_shows("approval", &site, &site.host(["run", "--session", "s", "go"]).exits(3).text());
    site.host(["run", "--session", "s", "more"]).exits(2).says("host approve s");
    site.host(["resume", "s"]).exits(3);
    assert!(!site.path("data/out").exists());
    assert_eq!(site.host(["approve", "s", "--json"]).exits(3).json()["status"], "waiting");
    assert_eq!(site.read("data/out"), "x\n");
    assert_eq!(site.host(["approve", "s"]).exits(0).stdout, "done\n");
    site.host(["approve", "s"]).exits(2).says("waits for nothing");
    assert_eq!(site.read("data/out"), "x\nx\n");
    site.host(["trace", "s"]).says("by tester: approved");
}

#[test]
fn a_denial_carries_its_reason_to_the_model() {
    let (site, model) = waiting_site([append("x"), Reply::text("I did not.")]);

    site.host(["deny", "s", "--reason", "not today"]).exits(0);

    assert!(model.last_told().starts_with("Denied: a person refused this call: not today\n"));
    assert!(!site.path("data/out").exists());
}

#[test]
fn an_approval_lapses_when_the_grants_or_the_plugin_change() {
    let (site, _model) = waiting_site([append("x"), Reply::text("done")]);

    site.write("elsewhere/keep", "");
    site.edit("host.toml", "\"data\"", "\"elsewhere\"");
    site.host(["approve", "s"]).exits(3).says("elsewhere");
    site.install("probe", "needs.dirs.data = { access = \"write\", why = \"new\" }");
    site.host(["approve", "s"]).exits(3);
    assert!(!site.path("elsewhere/out").exists());
    site.host(["approve", "s"]).exits(0);
    assert_eq!(site.read("elsewhere/out"), "x\n");
}

#[test]
fn at_a_terminal_the_question_is_asked_there() {
    let (site, model) =
        with_model(probe_site(""), [append("yes"), append("no"), Reply::text("done")]);

    let mut terminal = site.terminal(["run", "go"]);
    terminal.answer("Allow it?", "y\r");
    terminal.wait_for_prompt("\u{1b}[?2004h", 2);
    terminal.answer("Allow it?", "too much\r");

    terminal.finish().exits(0);
    assert_eq!(site.read("data/out"), "yes\n");
    assert!(model.last_told().contains("too much"));
}

#[test]
fn a_session_keeps_its_folder_and_its_config() {
    let (site, _model) = with_model(
        site(),
        [Reply::call("files_write", json!({"path": "a", "content": "x"})), Reply::text("done")],
    );
    site.host(["run", "--session", "s", "--dir", "data", "--write", "go"]).exits(3);

    site.shell("cd / && \"$HOST\" approve s").exits(2).says("belongs to another config");
    site.shell("config=$PWD/host.toml && cd / && \"$HOST\" approve s --config \"$config\"")
        .exits(0);
    assert_eq!(site.read("data/a"), "x");
}

#[test]
fn after_a_kill_only_a_person_settles_a_once_call() {
    let (site, model, running) = site_with_a_hanging_effect();
    site.host(["resume", "s"]).exits(1).says("in use by another run");
    running.kill();

    site.host(["sessions"]).says("interrupted");
    site.host(["resume", "s"]).exits(3).says("may or may not have taken effect");
    site.host(["approve", "s"]).exits(2).says("host answer s");
    site.host(["answer", "s", "happened"]).exits(0);

    assert_eq!(site.read("data/out"), "x\n");
    assert!(model.last_told().contains("it took effect"));
}

#[test]
fn ctrl_c_in_a_once_call_leaves_the_question_for_a_person() {
    let (site, model, running) = site_with_a_hanging_effect();

    running.interrupt().exits(3).says("host answer s");
    site.host(["answer", "s", "not-happened"]).exits(0);
    assert!(model.last_told().contains("it took no effect"));
}

#[test]
fn a_once_call_that_crashes_runs_again_only_when_told_to() {
    let crash =
        Reply::call("probe_append", json!({"path": "/data/out", "text": "x", "then": "panic"}));
    let (site, _model) = waiting_site([crash]);

    site.host(["approve", "s"]).exits(3).says("the probe gave up");
    assert_eq!(site.read("data/out"), "x\n");
    site.host(["answer", "s", "again"]).exits(3);
    assert_eq!(site.read("data/out"), "x\nx\n");
}
