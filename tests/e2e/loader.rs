//! Hashes, trust, and what happens to the other plugins when one fails.

use host_core::Digest;
use host_testkit::{Reply, component};
use serde_json::json;

use crate::{assert_shows, probe_site, site, with_model};

#[test]
fn one_changed_byte_is_refused_and_the_other_plugins_still_work() {
    let site = probe_site("");
    site.install("echo", "");
    let (original, mut changed) = (component("echo"), component("echo"));
    changed[5000] ^= 1;
    site.write("plugins/echo.wasm", &changed);

    for command in [
        &["call", "echo_echo", r#"{"text": "x"}"#][..],
        &["doctor"],
        &["plugin", "trust", "echo", "--yes"],
    ] {
        let refused = site.host(command.iter().copied()).exits(1);
        refused.says(&Digest::of(&original).to_string()).says(&Digest::of(&changed).to_string());
    }
    assert_eq!(site.value("probe_count", json!({})), 1);
    let listed = site.host(["tools"]).exits(0).says("warning: ");
    assert!(
        listed.stdout.contains("probe_count") && !listed.stdout.contains("echo_echo"),
        "{listed:?}"
    );
}

#[test]
fn a_swapped_component_under_an_old_name_is_refused() {
    let site = site();
    site.install("echo", "");
    site.place("echo", &component("plain"), "");

    let refused = site.call("echo_greet", json!({"first_name": "x", "shout": true})).exits(1);
    refused
        .says(&Digest::of(component("echo")).to_string())
        .says(&Digest::of(component("plain")).to_string());
}

#[test]
fn a_pin_covers_the_manifests_meaning_and_not_its_layout() {
    let site = site();
    site.install("echo", "");
    let manifest = site.read("plugins/echo.toml");
    let digest = Digest::of(component("echo")).to_string();

    let reordered: Vec<_> = manifest.lines().rev().collect();
    site.write(
        "plugins/echo.toml",
        format!(
            "\u{feff}# 回声\r\n{}",
            reordered.join("\r\n").replace(&digest, &digest.to_uppercase())
        ),
    );
    assert_eq!(site.value("echo_echo", json!({"text": "hi"})), "hi");

    site.write("plugins/echo.toml", manifest + "[needs]\ndirs.home = { optional = true }");
    site.call("echo_echo", json!({"text": "hi"}))
        .exits(1)
        .says("of `echo` has changed since it was trusted");
}

#[test]
fn trust_shows_what_a_plugin_can_reach_and_pins_only_with_consent() {
    let site = site();
    site.configure("[grants.echo]\ndirs.notes = { path = \"data\" }");
    let needs = "[needs]\ndirs.notes = { access = \"write\", why = \"keeps\\nnotes\" }\ndirs.extra = { optional = true }";
    site.place("echo", &component("echo"), needs);
    let is_refused =
        || site.call("echo_echo", json!({"text": "x"})).exits(1).says("host plugin trust echo");

    assert_shows("trust", &site, &site.host(["plugin", "trust", "--all"]).exits(2).text());
    is_refused();

    let mut terminal = site.terminal(["plugin", "trust", "echo"]);
    terminal.answer("[y/N]", "\r");
    terminal.finish().exits(1);
    is_refused();

    let mut terminal = site.terminal(["plugin", "trust", "echo"]);
    terminal.answer("[y/N]", "y\r");
    terminal.finish().exits(0);
    assert_eq!(site.value("echo_echo", json!({"text": "x"})), "x");
}

#[test]
fn a_plugin_may_have_a_folder_of_its_own() {
    let site = site();
    site.place("echo", &component("echo"), "");
    site.shell("cd plugins && mkdir echo && mv echo.wasm echo && mv echo.toml echo/plugin.toml")
        .exits(0);
    site.host(["plugin", "trust", "--all", "--yes"]).exits(0);

    assert_eq!(site.value("echo_echo", json!({"text": "x"})), "x");
}

#[test]
fn a_broken_plugin_stops_only_the_agents_that_name_it() {
    let (site, model) = with_model(probe_site(""), [Reply::text("fine")]);
    site.place("echo", &component("echo"), "");
    site.configure("[agents.named]\ntools = [\"echo_*\", \"probe_count\"]\n[agents.other]\ntools = [\"probe_count\"]");

    site.host(["run", "--agent", "named", "hi"]).exits(1).says("`echo` is not trusted");
    assert!(model.requests().is_empty());
    site.host(["run", "hi"]).exits(0).says("warning: `echo` is not trusted");
    site.host(["run", "--agent", "other", "hi"]).exits(0).never_says("echo");
    assert_eq!(model.requests()[1]["tools"].as_array().unwrap().len(), 3);
}

#[test]
fn a_call_outside_a_session_leaves_a_record() {
    let site = probe_site("");
    site.value("probe_count", json!({}));
    let session = site
        .call("probe_write_text", json!({"path": "/data/a", "text": "x"}))
        .exits(0)
        .json()["session"]
        .take();

    let store =
        rusqlite::Connection::open(site.path("../home/.local/state/agent-host/host.db")).unwrap();
    let acts = "SELECT group_concat(user || ' ' || key || ' ' || ifnull(value ->> 'tool', value ->> 'plugin')) FROM audit, json_each(act)";
    assert_eq!(
        store.query_one(acts, [], |row| row.get(0)),
        Ok("tester trusted probe,tester read probe_count".to_owned())
    );
    assert_eq!(
        crate::event_kinds(&site, session.as_str().unwrap()),
        ["started", "intent", "finished", "stopped"]
    );
}
