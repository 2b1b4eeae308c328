//! The brake, records and traces.

use std::sync::{Arc, Mutex};

use host_testkit::{Served, Server, eventually};
use serde_json::json;

use super::{chat, company, id};

#[test]
fn a_brake_holds_a_tool_and_its_sessions_go_on_when_it_is_released() {
    let (site, model) = company("[agents.default]\nauto_approve = [\"*\"]");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann --role admin"));
    site.host(["brake", "on", "--tool", "probe_append"]).exits(0);
    eventually("the brake", || ann.get("/v1/brakes").text.contains("probe_append"));

    let held = ann.start("append a");
    eventually("the call", || model.requests().len() == 1);
    assert_eq!(ann.run("nap")["status"], "done");
    assert!(!site.path("data/out").exists());
    site.host(["brake", "off", "--tool", "probe_append"]).exits(0);

    ann.until(&held, "done");
    assert_eq!(site.read("data/out"), "a\n");
    ann.post("/v1/brakes", json!({"tool": "probe_apend"})).is(400);
}

#[test]
fn a_brake_on_everything_outlasts_a_restart_and_users_get_its_message() {
    let (site, model) = company("");
    let token = site.token("ann --role admin");
    Served::start(&site)
        .client(&token)
        .post("/v1/brakes", json!({"message": "Back at noon."}))
        .is(200);
    let served = Served::start(&site);
    let ann = served.client(&token);

    ann.post("/v1/sessions", json!({"input": "hi"})).is(503).says("Back at noon.");
    ann.post("/v1/chat/completions", chat("hi")).is(200).says("Back at noon.");
    ann.post("/v1/tools/probe_count", json!({})).says("Back at noon.");

    assert_eq!(model.requests().len(), 0);
    ann.post("/v1/brakes/release", json!({})).is(204);
    assert_eq!(ann.run("hi")["status"], "done");
}

#[test]
fn the_brake_trips_when_an_agents_success_rate_falls() {
    let (site, _model) = company("[brake]\nwindow = 4\nmessage = \"Out of order.\"");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));

    for input in ["hi", "hi", "fail", "fail"] {
        ann.run(input);
    }
    site.host(["brake", "list"]).says("No brake");
    ann.run("fail");

    eventually("the brake", || site.host(["brake", "list"]).stdout.contains("default"));
    ann.post("/v1/chat/completions", chat("hi")).says("Out of order.");
}

#[test]
fn the_trace_gives_exactly_what_the_model_was_sent() {
    let (site, model) = company("");
    let served = Served::start(&site);
    let report = served.client(&site.token("ann")).run("nap");
    let events = site.host(["trace", id(&report), "--json"]).json();
    let replies =
        events.as_array().unwrap().iter().filter(|event| event["kind"].get("replied").is_some());
    let paths: Vec<_> = replies.map(|event| event["path"].as_str().unwrap()).collect();

    assert_eq!(paths.len(), 2);
    for (path, sent) in paths.into_iter().zip(model.requests()) {
        let shown = site.host(["trace", id(&report), "--request", path]).exits(0).json();
        let [system, messages @ ..] = &sent["messages"].as_array().unwrap()[..] else { panic!() };
        let offers: Vec<_> =
            sent["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]).collect();
        assert_eq!((&shown["instructions"], &shown["tools"]), (&system["content"], &json!(offers)));
        assert_eq!(shown["messages"].as_array().unwrap().len(), messages.len());
        for (shown, sent) in shown["messages"].as_array().unwrap().iter().zip(messages) {
            let said = sent["tool_calls"][0].get("id").unwrap_or(&sent["content"]);
            assert!(shown.to_string().contains(&said.to_string()), "{said} is not in {shown}");
        }
    }
}

#[test]
fn retention_prunes_what_has_ended_and_keeps_what_waits() {
    let (site, _model) = company("[serve]\nretention = \"1ms\"");
    site.host(["run", "--session", "ended", "hi"]).exits(0);
    site.host(["run", "--session", "waits", "append a"]).exits(3);

    Served::start(&site).running.wait_for("pruned");

    site.host(["sessions"]).says("waits").never_says("ended");
}

#[test]
fn spans_follow_the_genai_conventions_and_hold_no_content() {
    let received = Arc::new(Mutex::new(String::new()));
    let sink = Arc::clone(&received);
    let collect = async move |body: String| sink.lock().unwrap().push_str(&body);
    let collector =
        Server::start(axum::Router::new().route("/v1/traces", axum::routing::post(collect)));
    let (site, _model) =
        company(&format!("[serve]\notlp_endpoint = \"http://{}\"", collector.address));
    let served = Served::start(&site);

    let report = served.client(&site.token("ann")).run("nap privately");
    served.running.terminate().exits(0);

    let spans = received.lock().unwrap();
    for expected in [
        "invoke_agent default",
        "execute_tool probe_misbehave",
        "chat ",
        "gen_ai.usage.input_tokens",
        id(&report),
    ] {
        assert!(spans.contains(expected), "{expected} is not in {spans}");
    }
    assert!(!spans.contains("privately"));
}

#[test]
fn one_of_several_users_cannot_trip_the_brake() {
    let (site, _model) = company("[brake]\nwindow = 4");
    let served = Served::start(&site);
    let [ann, bob] = ["ann", "bob"].map(|who| served.client(&site.token(who)));
    bob.run("hi");

    for _ in 0..9 {
        ann.run("fail");
    }

    site.host(["brake", "list"]).says("No brake");
    bob.run("fail");
    eventually("the brake", || site.host(["brake", "list"]).stdout.contains("default"));
}

#[test]
fn a_chat_that_meets_a_brake_is_told_and_a_cancel_frees_its_place() {
    let (site, _model) = company("[serve]\nmax_queued_per_user = 1");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann --role admin"));
    ann.post("/v1/brakes", json!({"tool": "probe_misbehave", "message": "Repairs."})).is(200);

    ann.post("/v1/brakes", json!({"tool": "probe_write_text", "message": "Another's."})).is(200);
    ann.post("/v1/chat/completions", chat("nap")).is(200).says("Repairs.").says("/#/chat/");

    eventually("its place", || ann.get("/metrics").text.contains("host_queued_sessions 1"));
    ann.act(id(&ann.get("/v1/sessions").json()[0]), "cancel", json!({})).is(200);
    assert_eq!(ann.run("hi")["status"], "done");
}

#[test]
fn the_log_holds_nothing_that_was_said() {
    let (site, _model) = company("");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann --role admin"));
    let waiting = ann.run("append confidential");
    ann.act(super::id(&waiting), "deny", json!({"reason": "confidential"}));
    ann.until(super::id(&waiting), "done");
    ann.get("/v1/audit?incident=denials").is(400).says("did you mean");

    served.running.terminate().says("denial").never_says("confidential");
}

#[test]
fn an_edited_graph_is_taken_up() {
    let (site, _model) = company("[graphs.g]");
    site.write("graphs/g.toml", "start = 'a'\nnodes.a.graph = 'inner.toml'");
    site.write("graphs/inner.toml", "start = 'a'\nnodes.a.value = \"'old'\"");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));
    let run = || ann.post("/v1/sessions", json!({"agent": "g", "input": "x", "wait": true})).json();
    let old = run();
    site.forgo_replay(super::id(&old));
    assert_eq!(old["answer"], "old");

    site.edit("graphs/inner.toml", "old", "new");

    host_testkit::eventually("the new graph", || {
        let report = run();
        site.forgo_replay(super::id(&report));
        report["answer"] == "new"
    });
}
