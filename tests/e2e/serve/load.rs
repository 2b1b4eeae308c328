//! The queue, budgets, shutting down and being killed.

use host_testkit::{Effects, MockModel, Reply, Served, eventually};
use serde_json::json;

use super::company;
use crate::{probe_site, site};

#[test]
fn the_queue_is_fair_between_users_and_says_when_it_is_full() {
    let (site, model) = company("[serve]\nworkers = 1\nmax_queued = 4\nmax_queued_per_user = 3");
    let served = Served::start(&site);
    let [ann, bob] = ["ann", "bob"].map(|who| served.client(&site.token(who)));
    let blocker = ann.start("stall");
    eventually("the first request", || model.requests().len() == 1);

    let hers = ["a1", "a2", "a3"].map(|input| ann.start(input));
    assert_eq!(
        ann.post("/v1/sessions", json!({"input": "a4"})).is(429).headers["retry-after"],
        "5"
    );
    bob.start("b1");
    bob.post("/v1/sessions", json!({"input": "b2"})).is(429);
    ann.act(&blocker, "cancel", json!({})).is(200);
    ann.until(&hers[2], "done");

    let order: Vec<_> =
        model.requests().iter().map(|request| request["messages"][1]["content"].clone()).collect();
    assert_eq!(order, ["stall", "b1", "a1", "a2", "a3"]);
}

#[test]
fn a_slow_tool_does_not_starve_the_others() {
    let hang = || Reply::call("probe_misbehave", json!({"how": "sleep"}));
    let model = MockModel::scripted(move |_, _| hang());
    let site = probe_site("");
    site.install("echo", "");
    site.configure(&model.config());
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));

    let stuck: Vec<_> = (0..100).map(|_| ann.start("hang")).collect();
    eventually("every call", || model.requests().len() == stuck.len());

    ann.post("/v1/tools/echo_echo", json!({"text": "through"})).is(200).says("through");
    assert_eq!(ann.report(&stuck[0])["status"], "running");
}

#[test]
fn budgets_are_reserved_before_a_request_is_sent() {
    let (site, model) = company("[budgets]\nsession_tokens = 20000\ndaily_tokens = 30000");
    let served = Served::start(&site);
    let [ann, bob] = ["ann", "bob"].map(|who| served.client(&site.token(who)));
    let large = format!("stall {}", "word ".repeat(13_000));

    let refused = ann.run(&"word ".repeat(20_000));
    assert!(refused["reason"].as_str().unwrap().contains("limit on tokens"), "{refused}");
    assert_eq!(model.requests().len(), 0);

    let under_way = ann.start(&large);
    eventually("the request", || model.requests().len() == 1);
    let refused = ann.run(&large);
    assert!(refused["reason"].as_str().unwrap().contains("for today"), "{refused}");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(bob.run("hello")["status"], "done");

    ann.act(&under_way, "cancel", json!({})).is(200);
    assert_eq!(ann.run(&large)["status"], "partial");
}

#[test]
fn sigterm_drains_and_what_is_left_goes_on_at_the_next_start() {
    let (site, model) = company("[serve]\nworkers = 1");
    let (served, token) = (Served::start(&site), site.token("ann"));
    let ann = served.client(&token);
    let (running, queued) = (ann.start("nap"), ann.start("stall"));
    eventually("the first request", || !model.requests().is_empty());

    let log = served.running.terminate().exits(0).stderr;

    assert!(
        log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
        "{log}"
    );
    assert!(log.contains(&running));
    site.host(["sessions", "--status", "done"]).says(&running);
    let served = Served::start(&site);
    served.client(&token).until(&queued, "running");
}

#[test]
fn killed_under_load_it_ends_each_session_with_no_effect_twice_and_its_backup_restores() {
    let site = site();
    let effects = Effects::set_up(&site, 10, std::time::Duration::from_millis(40));
    let (token, mut accepted) = (site.token("ann"), Vec::new());
    for life in 0..4 {
        let served = Served::start(&site);
        for name in (0..30).map(|number| format!("s{life}-{number}")) {
            accepted.push((served.client(&token).start(&name), name));
        }
        effects.await_steps(30);
        if life == 1 {
            site.host(["backup", "copy.db"]).exits(0);
        }
        served.running.kill();
    }
    assert!(
        effects.model.count() < accepted.len() * (effects.steps + 1),
        "no session was cut short"
    );

    let served = Served::start(&site);
    for (session, name) in &accepted {
        effects.see_through(&site, &served.client(&token), session, name);
    }
    drop(served);
    site.shell(
        "state=~/.local/state/agent-host; rm \"$state\"/host.db* && cp copy.db \"$state/host.db\"",
    )
    .exits(0);
    let served = Served::start(&site);
    for (session, name) in &accepted[..60] {
        Effects::settle(&site, &served.client(&token), session, name);
    }
}
