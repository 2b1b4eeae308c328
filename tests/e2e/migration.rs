//! What versions of the host have stored, which every later one must open. The fixtures never change.

use host_testkit::{Postgres, Reply, Served, Site, repository};

use crate::{HOST, event_kinds, site, with_model};

/// Only its hash is in the stores.
const TOKEN: &str = "host_a7edb5a17e9f470c906937da0af3b811312b00a9aabe403e9121970868157ded";

fn fixture(name: &str) -> String {
    repository().join("tests/fixtures/stored").join(name).display().to_string()
}

/// A store's statements, as if it had been made at this site.
fn dump(site: &Site, name: &str) -> String {
    let statements = std::fs::read_to_string(fixture(name)).unwrap();
    statements.replace("{work}", site.path("data").parent().unwrap().to_str().unwrap())
}

fn restore_sqlite(site: &Site, name: &str) {
    std::fs::create_dir(site.path("state")).unwrap();
    let store = rusqlite::Connection::open(site.path("state/host.db")).unwrap();
    store.execute_batch(&dump(site, name)).unwrap();
}

fn former_site() -> Site {
    let site = site().with_variable("USER", "ann");
    site.shell(&format!("cp '{}'/* .", fixture("site"))).exits(0);
    site
}

fn assert_whole(site: &Site) {
    site.host(["replay", "ended"]).exits(0);
    site.host(["trace", "ended", "--json"]).says("帽子 in S");
    site.host(["release", "list"]).says("r1").says("live");
    site.host(["brake", "list"]).says("files_write");
    site.host(["audit"]).says("r1");
    assert_eq!(site.host(["answer", "open", "XL"]).exits(0).stdout, "coat in XL\n");
    Served::start(site).client(TOKEN).get("/v1/sessions").is(200).says("ended");
}

#[test]
fn a_store_of_version_2_opens_whole() {
    let site = former_site();
    restore_sqlite(&site, "sqlite-2.sql");
    assert_whole(&site);
}

#[test]
fn a_shared_store_of_version_1_opens_whole() {
    let (site, postgres) = (former_site(), Postgres::start(None));
    postgres.admin(&dump(&site, "postgres-1.sql"));
    assert_whole(&site.on(postgres));
}

#[test]
fn a_bundle_and_a_lock_file_of_version_2_open() {
    let site = Site::empty(HOST);
    let (bundle, key) = (fixture("bundle-2.tar"), fixture("ops.pub"));
    site.host(["bundle", "install", &bundle, "--key", &key, "--yes", "--config", "host.toml"])
        .exits(0);
    let host = |line: &str| site.host(line.split(' ').chain(["--config", "host.toml"]));
    host("release promote r2").exits(0);

    std::fs::remove_file(site.path("host.lock")).unwrap();
    host(r#"call echo_echo {"text":"hello"}"#).exits(1);
    std::fs::copy(fixture("host-2.lock"), site.path("host.lock")).unwrap();
    host(r#"call echo_echo {"text":"hello"}"#).exits(0).says("hello");
}

#[test]
fn a_session_in_a_store_of_version_1_opens_whole_and_goes_on() {
    let (site, model) = with_model(site().with_variable("USER", "ann"), [Reply::text("Yes.")]);
    site.write("host.toml", format!("state_dir = \"state\"\n{}", site.read("host.toml")));
    restore_sqlite(&site, "sqlite-1.sql");

    site.host(["sessions"]).exits(0).says("日志里有什么？").says("220");
    assert_eq!(event_kinds(&site, "old").len(), 8);
    assert_eq!(site.host(["run", "--session", "old", "Sure?"]).exits(0).stdout, "Yes.\n");

    // That version sent other requests.
    site.host(["replay", "old"]).exits(1).says("departs at step:1");
    site.forgo_replay("old");
    let sent = model.requests()[0].to_string();
    assert!(
        sent.contains("Forty lines.") && sent.matches("a line of the log").count() == 40,
        "{sent}"
    );
}

#[test]
fn a_store_that_was_deleted_does_not_come_back_from_its_log() {
    let site = former_site();
    site.host(["run", "--graph", "size", "hat"]).exits(3);
    std::fs::remove_file(site.path("state/host.db")).unwrap();
    site.host(["sessions"]).says("no sessions");
}
