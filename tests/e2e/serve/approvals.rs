//! Approval through the API.

use host_testkit::Served;
use serde_json::json;

use super::{chat, company, id};

#[test]
fn a_chat_completion_that_must_wait_links_to_the_approval() {
    let (site, _model) = company("[serve]\npublic_url = \"https://assistant.example\"");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));

    let reply = ann.post("/v1/chat/completions", chat("append a")).is(200);
    let pending = ann.get("/v1/approvals").json()[0].take();

    reply.says(&format!("https://assistant.example/#/chat/{}", id(&pending)));
    ann.act(id(&pending), "approve", json!({"wait": pending["id"]})).is(202);
    ann.until(id(&pending), "done");
    ann.act(id(&pending), "approve", json!({"wait": pending["id"]})).is(409);
    assert_eq!(site.read("data/out"), "a\n");
}

#[test]
fn a_listed_tool_needs_a_second_person_and_the_audit_names_both() {
    let (site, _model) = company(
        "[approvals]\nsecond_person = [\"probe_append\"]\n[agents.default]\nauto_approve = [\"*\"]",
    );
    let served = Served::start(&site);
    let [ann, bob, eve] = ["ann --role admin", "bob", "eve --role approver"]
        .map(|who| served.client(&site.token(who)));
    let (allowed, refused) = (ann.run("append invoice-7"), ann.run("append invoice-8"));

    ann.act(id(&allowed), "approve", json!({})).is(403).says("second person");
    bob.act(id(&allowed), "approve", json!({})).is(404);
    eve.get("/v1/approvals").says("invoice-7").says("dirs.data");
    eve.act(id(&allowed), "approve", json!({})).is(202);
    eve.act(id(&refused), "deny", json!({"reason": "paid already"})).is(202);

    ann.until(id(&allowed), "done");
    assert!(ann.until(id(&refused), "done")["answer"].as_str().unwrap().contains("paid already"));
    assert_eq!(site.read("data/out"), "invoice-7\n");
    eve.get(&format!("/v1/sessions/{}", id(&allowed))).is(404);
    let found =
        site.host(["audit", "--tool", "probe_append", "--text", "invoice-7", "--since", "1h"]);
    found.exits(0).says("ann").says("eve").says("dirs.data").never_says("invoice-8");
    site.host(["audit", "--user", "bob", "--tool", "probe_append"]).exits(0).never_says("invoice");
    site.host(["sessions", "--incidents", "denial"])
        .exits(0)
        .says("paid already")
        .never_says("approved");
}

#[test]
fn an_unanswered_request_expires() {
    let (site, _model) = company("[approvals]\nexpire_after = \"1s\"");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));

    let ended = ann.until(&ann.start("append a"), "done");

    assert!(ended["answer"].as_str().unwrap().contains("nobody answered within 1s"), "{ended}");
    assert!(!site.path("data/out").exists());
}

#[test]
fn a_misspelt_guard_stops_every_tool() {
    let (site, _model) = company("[approvals]\nsecond_person = [\"probe_apend\"]");

    site.host(["serve", "--listen", "127.0.0.1:0"]).exits(2).says("did you mean `probe_append`");
    site.host(["run", "append a"]).exits(2).says("probe_apend");
    site.host(["doctor", "--offline"]).exits(1).says("probe_apend");
}

#[test]
fn a_user_who_has_lost_an_agent_can_only_deny() {
    let (site, _model) = company("[agents.default]");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));
    let waiting = ann.run("append a");

    site.configure("allow = { users = [\"bob\"] }");

    ann.act(id(&waiting), "approve", json!({})).is(404);
    ann.act(id(&waiting), "deny", json!({})).is(202);
}

#[test]
fn a_linked_conversation_can_go_on_with_another_agent() {
    let (site, _model) = company("[agents.default]\n[agents.other]");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));
    let link =
        ann.post("/v1/chat/completions", chat("append a")).json()["choices"][0]["message"].take();

    let messages = json!([chat("append a")["messages"][0], link, chat("hi")["messages"][0]]);

    ann.post("/v1/chat/completions", json!({"model": "default", "messages": messages}))
        .says("must answer");
    ann.post("/v1/chat/completions", json!({"model": "other", "messages": messages}))
        .is(200)
        .says("you said hi");
}

#[test]
fn a_graphs_question_is_put_and_answered_in_the_chat() {
    let (site, _model) = company("[graphs.order]");
    let graph = "start = \"size\"\n[nodes.size]\nask = \"How many?\"\noutput_schema.type = \"integer\"\nanswer = \"Ordered ${result}.\"";
    site.write("graphs/order.toml", graph);
    let served = Served::start(&site);
    let (ann, mut messages) = (served.client(&site.token("ann")), Vec::new());

    for (said, told) in [("go", "How many?"), ("lots", "try again"), ("7", "Ordered 7.")] {
        messages.push(json!({"role": "user", "content": said}));
        let reply =
            ann.post("/v1/chat/completions", json!({"model": "order", "messages": messages}));
        messages.push(reply.is(200).says(told).json()["choices"][0]["message"].take());
    }

    let listed = ann.get("/v1/sessions").says("graph order").never_says("graphs/").json();
    ann.get(&format!("/v1/sessions/{}/events", id(&listed[0])))
        .says("order.toml")
        .never_says("graphs/");
}

#[test]
fn an_approver_sees_an_old_request_behind_many_that_are_not_theirs() {
    let (site, _model) = company("[approvals]\nsecond_person = [\"probe_append\"]\n[graphs.ask]");
    site.write("graphs/ask.toml", "start = \"ask\"\n[nodes.ask]\nask = \"Well?\"");
    let served = Served::start(&site);
    let [ann, eve] = ["ann", "eve --role approver"].map(|who| served.client(&site.token(who)));

    ann.run("append invoice-1");
    for _ in 0..501 {
        ann.post("/v1/sessions", json!({"agent": "ask", "input": "", "wait": true})).is(200);
    }

    eve.get("/v1/approvals").says("invoice-1");
}
