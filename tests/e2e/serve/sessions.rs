//! Sessions and tools through the API.

use host_testkit::{Answered, Served};
use serde_json::json;

use super::{chat, company, id};

fn event_ids(stream: &Answered) -> Vec<u64> {
    stream.text.lines().filter_map(|line| line.strip_prefix("id: ")?.parse().ok()).collect()
}

#[test]
fn a_session_starts_goes_on_and_streams_from_the_last_event_id() {
    let (site, model) = company("[agents.default]\ninstructions = \"For our eyes.\"");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));

    let session = ann.start("nap");
    let events = format!("/v1/sessions/{session}/events");
    let first = event_ids(&ann.get(&events).says("the tool gave").never_says("For our eyes"));
    ann.act(&session, "messages", json!({"input": "你好"})).is(202);
    let second = ann.with("last-event-id", &first.last().unwrap().to_string()).get(&events);

    let all = [first, event_ids(&second.says("you said 你好").never_says("rested"))].concat();
    assert_eq!(all, (0..all.len() as u64).collect::<Vec<_>>());
    assert_eq!(all, event_ids(&ann.get(&events)));
    assert!(model.requests()[2].to_string().contains("rested"));
    assert_eq!(ann.get("/v1/sessions?status=done").json()[0]["title"], "nap");
    ann.with("last-event-id", "soon").get(&events).is(400);
}

#[test]
fn a_running_session_takes_no_message_and_can_be_cancelled() {
    let (site, _model) = company("");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));
    let session = ann.start("stall");
    ann.until(&session, "running");

    ann.act(&session, "messages", json!({"input": "hello"})).is(409);
    ann.act(&session, "cancel", json!({})).is(200).says("cancelled");

    ann.act(&session, "messages", json!({"input": "hello", "wait": true})).is(200).says("hello");
}

#[test]
fn a_repeated_request_starts_nothing_twice() {
    let (site, model) = company("[agents.default]\nauto_approve = [\"probe_append\"]");
    let served = Served::start(&site);
    let [ann, bob] = ["ann", "bob"].map(|who| served.client(&site.token(who)));
    let keyed = ann.with("idempotency-key", "one");

    let reports: Vec<_> = std::thread::scope(|threads| {
        [(); 4]
            .map(|()| threads.spawn(|| keyed.run("append a")))
            .map(|thread| thread.join().unwrap())
            .into()
    });
    for _ in 0..2 {
        let more = json!({"input": "append b", "wait": true});
        ann.with("idempotency-key", "two").act(id(&reports[0]), "messages", more).is(200);
        ann.with("idempotency-key", "three")
            .post("/v1/tools/probe_append", json!({"path": "/data/out", "text": "c"}))
            .is(200);
        ann.with("idempotency-key", "four").post("/v1/chat/completions", chat("append d")).is(200);
    }

    assert!(reports.iter().all(|report| *report == keyed.run("append a")));
    assert_eq!((&*site.read("data/out"), model.requests().len()), ("a\nb\nc\nd\n", 6));
    keyed.post("/v1/sessions", json!({"input": "other"})).is(409).says("another request");
    assert_ne!(id(&bob.with("idempotency-key", "one").run("hello")), id(&reports[0]));
}

#[test]
fn a_tool_is_called_through_the_gate() {
    let (site, _model) = company("");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));

    ann.get("/v1/tools").is(200).says("probe_count");
    ann.post("/v1/tools/probe_count", json!({})).is(200).says("1");
    ann.post("/v1/tools/probe_append", json!({"path": "/data/out", "text": "x"})).says("denied");

    assert!(!site.path("data/out").exists());
}
