//! Everything here goes through the real binary. It is one test program because each takes long to link.
#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod approval;
mod config;
mod doctor;
mod files;
mod loader;
mod own_wit;
mod run;
mod sandbox;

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

fn with_model(site: Site, replies: impl Into<Vec<Reply>>) -> (Site, MockModel) {
    let model = MockModel::replying(replies);
    site.configure(&model.config());
    (site, model)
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
    ];
    insta::with_settings!({filters => filters, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, site.anonymise(text));
    });
}
