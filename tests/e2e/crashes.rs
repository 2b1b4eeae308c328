//! Runs that are killed, interrupted, or out of disk.

use host_testkit::{MockModel, Reply, eventually, soak};
use serde_json::json;

use crate::{HOST, events, probe_site, with_model};

#[test]
fn no_effect_happens_twice_or_is_lost_whenever_a_run_is_killed() {
    assert!(soak(HOST.as_ref(), 25, 1).kills >= 25);
}

#[test]
fn an_interrupted_read_runs_again_and_a_finished_call_does_not() {
    for (stop, exit) in [
        (host_testkit::Running::kill as fn(_) -> _, None),
        (host_testkit::Running::interrupt, Some(130)),
    ] {
        let calls = [
            Reply::call("probe_count", json!({})),
            Reply::call("probe_misbehave", json!({"how": "sleep"})),
            Reply::text("done"),
        ];
        let (site, model) = with_model(probe_site(""), calls);
        let mut running = site.spawn(["run", "--session", "s", "go"]);
        running.wait_for("→ probe_misbehave");
        let stopped = stop(running);
        assert_eq!(
            (stopped.code, stopped.stderr.contains("host resume s")),
            (exit, exit.is_some())
        );

        site.configure("[tools.probe_misbehave]\ntimeout = \"100ms\"\nretries = 0");
        site.host(["resume", "s"]).exits(0);

        let tools: Vec<_> =
            events(&site, "s", "intent").iter().map(|call| call["tool"].clone()).collect();
        assert_eq!(tools, ["probe_count", "probe_misbehave", "probe_misbehave"]);
        assert_eq!(model.requests().len(), 3);
        assert!(model.last_told().starts_with("Timed out: it did not answer within 100ms"));
    }
}

#[test]
fn a_cancelled_session_takes_no_answer_and_its_model_is_told_what_is_in_doubt() {
    let hang =
        Reply::call("probe_append", json!({"path": "/data/out", "text": "x", "then": "sleep"}));
    let (site, model) = with_model(probe_site(""), [hang, Reply::text("done")]);
    site.configure("[agents.default]\nauto_approve = [\"*\"]");
    let running = site.spawn(["run", "--session", "s", "go"]);
    eventually("the effect", || site.path("data/out").exists());
    running.interrupt().exits(3);

    site.host(["cancel", "s"]).exits(0);
    site.host(["answer", "s", "again"]).exits(2).says("it is cancelled");
    site.host(["run", "--session", "s", "Never mind."]).exits(0);
    site.host(["cancel", "s"]).exits(2).says("has ended");
    assert!(model.requests()[1].to_string().contains("may or may not have taken effect"));
}

#[test]
fn a_full_disk_stops_a_run_before_its_next_effect() {
    let site = probe_site("");
    let model =
        MockModel::scripted(|_, request| match request["messages"].as_array().unwrap().len() / 2 {
            step @ ..=20 => {
                Reply::call("probe_append", json!({"path": "/data/out", "text": step.to_string()}))
            }
            _ => Reply::text("done"),
        });
    site.write(
        "host.toml",
        format!(
            "state_dir = \"small/state\"\n{}{}[agents.default]\nauto_approve = [\"*\"]",
            site.read("host.toml"),
            model.config()
        ),
    );
    site.write(
        "fill.sh",
        r#"mkdir small && mount -t tmpfs -o size=300k none small || exit 9
        "$HOST" run --session s go; echo "exit $?"
        echo "effects $(wc -l <data/out)"
        mount -o remount,size=10m small
        echo "intents $("$HOST" trace s | grep -c '\[once\]')"
        "$HOST" resume s || "$HOST" answer s happened"#,
    );

    let ran = site
        .shell("unshare --map-root-user --mount bash fill.sh")
        .exits(0)
        .says("exit 1")
        .says("session s stops at step:")
        .says("full");

    let number = |label| {
        ran.stdout.split(label).nth(1).unwrap().lines().next().unwrap().parse::<u32>().unwrap()
    };
    assert!(
        (1..20).contains(&number("effects ")) && number("effects ") == number("intents "),
        "{}",
        ran.stdout
    );
    assert_eq!(site.read("data/out"), (1..=20).map(|step| format!("{step}\n")).collect::<String>());
}
