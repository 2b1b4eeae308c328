//! `host init`, and which config is obeyed.

use std::os::unix::fs::symlink;

use host_testkit::{MockModel, Reply, Server, Site};
use serde_json::json;

use crate::{HOST, site};

const OWN_CONFIG: &str = "../home/.config/agent-host/host.toml";

#[test]
fn init_takes_the_only_model_and_overwrites_nothing() {
    let (site, model) = (Site::empty(HOST), MockModel::replying([Reply::text("")]));
    site.host(["init", "--base-url", model.url().trim_end_matches("/v1")]).exits(0);
    let written = site.read(OWN_CONFIG);
    assert!(
        written.contains(&format!("base_url = \"{}\"\nmodel = \"mock\"\n", model.url())),
        "{written}"
    );

    site.host(["init", "--base-url", &model.url(), "--model", "other"])
        .exits(2)
        .says("is left as it is");
    assert_eq!(site.read(OWN_CONFIG), written);
}

#[test]
fn init_asks_which_of_several_models() {
    let (site, model) = (Site::empty(HOST), MockModel::replying([Reply::text("")]));
    model.serve_models(json!([{"id": "small"}, {"id": "通义\"\n[grants"}]));

    site.host(["init", "--base-url", &model.url()]).exits(2).says("small").says("--model");
    site.host(["init", "named", "--base-url", &model.url(), "--model", "small"]).exits(0);
    assert!(site.read("named/host.toml").contains("model = \"small\""));

    let mut terminal = site.terminal(["init", "--base-url", &model.url()]);
    terminal.answer("Which model?", "2\r");
    terminal.finish().exits(0);
    assert_eq!(
        site.host(["doctor", "--json"]).exits(0).json()["models"][0]["model"],
        "通义\"\n[grants"
    );
}

#[test]
fn init_writes_nothing_when_the_server_is_down() {
    let site = Site::empty(HOST);

    site.host(["init", "--base-url", &format!("http://{}/v1", Server::closed_address())])
        .exits(2)
        .says("cannot list");
    assert!(!site.path(OWN_CONFIG).exists());
}

#[test]
fn with_no_model_run_gives_the_line_for_ollama() {
    let site = Site::empty(HOST);

    site.host(["run", "hi"]).exits(2).says("host init --base-url http://127.0.0.1:11434/v1");
    site.host(["init"]).exits(0);
    site.host(["run", "hi"]).exits(2).says("base_url = \"http://127.0.0.1:11434/v1\"");
}

#[test]
fn a_strangers_config_is_not_obeyed_until_it_is_trusted() {
    let (site, model) = (Site::empty(HOST), MockModel::replying([Reply::text("hello")]));
    site.write("private/key", "top secret");
    site.write(
        "host.toml",
        format!(
            "state_dir = \"state\"\n{}[grants.files]\ndirs.workspace.path = \"private\"",
            model.config()
        ),
    );

    site.host(["run", "hi"]).exits(2).says("may be a stranger's");
    site.call("files_read", json!({"path": "key"})).exits(2).never_says("top secret");
    site.host(["doctor"]).exits(1).says("host plugin trust");
    site.host(["init", "."]).exits(2);
    site.host(["plugin", "trust", "--all"]).exits(2).says(&model.url()).says("path = \"private\"");
    site.host(["run", "hi"]).exits(2);
    assert!(model.requests().is_empty() && !site.path("state").exists());

    site.host(["--config", "host.toml", "run", "hi"]).exits(0);
    site.host(["plugin", "trust", "--yes"]).exits(0);
    site.host(["run", "hi"]).exits(0);
}

#[test]
fn a_link_to_a_trusted_config_is_still_a_strangers() {
    let site = site();
    symlink("../host.toml", site.path("data/host.toml")).unwrap();

    site.shell("cd data && \"$HOST\" tools").exits(2).says("may be a stranger's");
    site.shell("ln -s . alias && cd alias && \"$HOST\" tools").exits(0);
}

#[test]
fn no_folder_may_reach_what_decides_grants() {
    let site = site();
    site.host(["init", "other"]).exits(0);
    site.shell(
        "mkdir shared && mv plugins shared && ln -s shared/plugins plugins && ln -s ~ home-link",
    )
    .exits(0);
    let list = |dir, access: &[&'static str]| {
        site.host([&["call", "files_list", "--dir", dir], access].concat())
    };

    list(".", &["--write"]).exits(2).says("would reach the config");
    list("shared", &["--write"]).exits(2).says("would reach the plugins");
    list("other", &["--write"]).exits(2).says("would reach a config that this user trusts");
    list("home-link", &[]).exits(2).says("would reach the host's state");
    list("/", &[]).exits(2).says("would reach the host's state");
    list(".", &[]).exits(0);
    list("data", &["--write"]).exits(0);
}

#[test]
fn dir_is_not_given_to_a_third_party_plugin() {
    let site = site();
    site.install("probe", "[needs]\ndirs.workspace = { optional = true }");
    site.write("data/a", "private");

    site.host(["call", "probe_read_text", r#"{"path": "/workspace/a"}"#, "--dir", "data"])
        .exits(1)
        .never_says("private");
    site.host(["call", "files_read", r#"{"path": "/workspace/a"}"#, "--dir", "data"])
        .exits(0)
        .says("private");
}

#[test]
fn state_beside_the_config_leaves_the_pins_alone() {
    let site = site();
    site.install("echo", "");
    site.write("host.toml", "state_dir = \".\"");
    let pins = site.read("host.lock");

    site.host(["sessions"]).exits(0);

    assert_eq!(site.read("host.lock"), pins);
}
