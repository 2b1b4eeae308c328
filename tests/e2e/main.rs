//! Everything here goes through the real binary. It is one test program because each takes long to link.
#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod apis;
mod approval;
mod authors;
mod bundles;
mod capabilities;
mod commands;
mod config;
mod config_plugin;
mod context;
mod crashes;
mod doctor;
mod examples;
mod files;
mod graph_check;
mod graphs;
mod http;
mod improving;
mod library;
mod limits;
mod loader;
mod manual;
mod mcp;
mod memory;
mod migration;
mod own_wit;
mod packages;
mod packaging;
mod resilience;
mod retrieval;
mod run;
mod sandbox;
mod serve;
mod sql;
mod wire;

use host_testkit::{MockModel, Reply, Site};

const HOST: &str = env!("CARGO_BIN_EXE_host");

fn site() -> Site {
    Site::new(HOST)
}

/// A site where the probe may write the folder `data`, which it sees as `/data`.
fn probe_site(manifest: &str) -> Site {
    let site = site();
    site.configure("[grants.probe]\ndirs.data = { path = \"data\", access = \"write\" }");
    site.install("probe", &format!("[needs]\ndirs.data = {{ access = \"write\" }}\n{manifest}"));
    site
}

const REACH_NEEDS: &str = r#"
[needs]
http.api.optional = true
secrets.token.optional = true
sql.db = { access = "write", optional = true }
kv.notes.optional = true
env."*".optional = true
commands."*".optional = true
"#;

/// A site where `reach`, which can use any capability, has these grants.
fn reach_site(grants: &str) -> Site {
    let site = site();
    site.install("reach", REACH_NEEDS);
    site.configure(&format!("[grants.reach]\n{grants}"));
    site
}

/// Runs `test` on the committed build of a first-party plugin, which the host embeds, and on one
/// built afresh. It gets a function that names that build's tools.
fn with_each_build(plugin: &str, grants: &str, test: impl Fn(&Site, &dyn Fn(&str) -> String)) {
    for name in [plugin, "fresh"] {
        let site = site();
        if name == "fresh" {
            let manifest = std::fs::read_to_string(
                host_testkit::repository().join(format!("manifests/{plugin}.toml")),
            )
            .unwrap();
            site.install_as(name, plugin, &manifest[manifest.find("[needs]").unwrap()..]);
        }
        site.configure(&format!("[grants.{name}]\n{grants}"));
        test(&site, &|tool| format!("{name}_{tool}"));
    }
}

fn with_model(site: Site, replies: impl Into<Vec<Reply>>) -> (Site, MockModel) {
    let model = MockModel::replying(replies);
    site.configure(&model.config());
    (site, model)
}

/// What a session's events of one kind hold, in order.
fn events(site: &Site, session: &str, kind: &str) -> Vec<serde_json::Value> {
    let events = site.host(["trace", session, "--json"]).exits(0).json();
    events.as_array().unwrap().iter().filter_map(|event| event["kind"].get(kind).cloned()).collect()
}

/// The kinds of a session's events, in order.
fn event_kinds(site: &Site, session: &str) -> Vec<String> {
    let events = site.host(["trace", session, "--json"]).exits(0).json();
    let kind = |event: &serde_json::Value| match &event["kind"] {
        serde_json::Value::Object(tagged) => tagged.keys().next().unwrap().clone(),
        bare => bare.as_str().unwrap().to_owned(),
    };
    events.as_array().unwrap().iter().map(kind).collect()
}

/// Compares what a person sees with the snapshot of that name.
#[track_caller]
fn assert_shows(name: &str, site: &Site, text: &str) {
    let filters = vec![
        (r"\b[0-9a-f]{64}\b", "[sha256]"),
        (r"127\.0\.0\.1:[3-6]\d{4}\b", "127.0.0.1:[port]"),
        (r"os error \d+", "os error"),
        (r"[\d.]+ \wiB free", "[room] free"),
        (r"verification time \d+.*", "[when]"),
    ];
    insta::with_settings!({filters => filters, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, site.anonymise(text));
    });
}
