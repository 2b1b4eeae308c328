//! What earlier versions stored.

use host_testkit::Reply;

use crate::{event_kinds, site, with_model};

#[test]
fn a_session_in_a_store_of_version_1_opens_whole_and_goes_on() {
    let (site, model) = with_model(site().with_variable("USER", "ann"), [Reply::text("Yes.")]);
    site.write("host.toml", format!("state_dir = \"state\"\n{}", site.read("host.toml")));
    std::fs::create_dir(site.path("state")).unwrap();
    let work = site.path("data");
    let dump = include_str!("../fixtures/store-1.sql")
        .replace("{work}", work.parent().unwrap().to_str().unwrap());
    rusqlite::Connection::open(site.path("state/host.db")).unwrap().execute_batch(&dump).unwrap();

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
