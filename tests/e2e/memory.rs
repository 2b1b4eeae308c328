//! Facts about a user, and notes for a task.

use host_testkit::Reply;
use serde_json::json;

use crate::{site, with_model};

fn remember(key: &str, value: &str) -> Reply {
    Reply::call("remember", json!({"key": key, "value": value}))
}

#[test]
fn a_replaced_fact_is_no_longer_stated_anywhere() {
    let replies = [
        remember("plan", "starter"),
        Reply::text("Noted: the Starter plan."),
        remember("Plan", "enterprise"),
        Reply::text("ok"),
    ];
    let (site, model) = with_model(site(), replies);

    for input in [
        "I am on the starter plan.",
        "I have switched to the enterprise plan",
        "Which plan am I on?",
    ] {
        site.host(["run", "--session", "s", input]).exits(0);
    }
    site.host(["run", "Which plan am I on?"]).exits(0);

    let requests = model.requests();
    assert_eq!(requests.len(), 6);
    for request in &requests[3..] {
        assert!(
            request["messages"][0]["content"]
                .as_str()
                .unwrap()
                .ends_with(r#"{"plan":"enterprise"}"#)
        );
        assert!(!request.to_string().to_lowercase().contains("starter"), "{request}");
    }
    site.host(["trace", "s"]).says("I am on the starter plan.");
}

#[test]
fn facts_are_one_users_and_are_listed_deleted_bounded_and_outlived() {
    let replies = [
        remember("城市", "上海"),
        remember("pet", "cat"),
        remember("essay", &"x".repeat(9000)),
        Reply::text("ok"),
    ];
    let (site, model) = with_model(site(), replies);
    site.host(["run", "hi"]).exits(0);
    assert!(model.last_told().contains("together they may take 8 KiB"));

    site.shell("USER=other \"$HOST\" run hi").exits(0);
    assert!(!model.requests().pop().unwrap().to_string().contains("上海"));
    site.host(["memory", "--user", "other"]).exits(0).says("Nothing is remembered");
    site.host(["memory", "delete", "pte"]).exits(2).says("did you mean `pet`");
    site.host(["memory", "delete", "Pet"]).exits(0);
    site.host(["memory", "list"]).exits(0).says("上海").never_says("cat");
    site.configure("[memory]\nlifetime = \"1ns\"");
    assert_eq!(site.host(["memory", "--json"]).exits(0).json(), json!([]));
}

#[test]
fn a_note_outlasts_a_summary_and_not_its_session() {
    let note =
        Reply::call("remember", json!({"key": "todo", "value": "check the logs", "task": true}));
    let (site, model) = with_model(site(), [note, Reply::text(&"Indeed. ".repeat(200))]);
    site.configure("[agents.default]\ncontext_budget = 1000");

    (0..4).for_each(|_| drop(site.host(["run", "--session", "s", "go on"]).exits(0)));
    assert!(
        model.requests().pop().unwrap()["messages"][1]["content"]
            .as_str()
            .unwrap()
            .contains(r#"Your notes: {"todo":"check the logs"}"#)
    );

    site.host(["run", "hi"]).exits(0);
    assert!(!model.requests().pop().unwrap().to_string().contains("check the logs"));
}

#[test]
fn the_same_words_in_another_turn_are_left_as_they_were_and_another_user_is_kept_out() {
    let replies = [
        remember("language", "Python"),
        Reply::text("ok"),
        Reply::text("ok"),
        remember("language", "Rust"),
        Reply::text("ok"),
    ];
    let (site, model) = with_model(site(), replies);

    for input in ["I write Python.", "Deploy with python manage.py", "I write Rust now."] {
        site.host(["run", "--session", "s", input]).exits(0);
    }

    assert!(
        model
            .requests()
            .pop()
            .unwrap()
            .to_string()
            .contains("language] Deploy with python manage.py")
    );
    site.shell("USER=other \"$HOST\" run --session s hi").exits(2).says("is tester's");
}

#[test]
fn a_fact_that_a_subagent_replaces_is_replaced_for_its_caller() {
    let replies = [
        remember("plan", "starter"),
        Reply::call("agent-clerk", json!({"input": "upgrade"})),
        remember("plan", "enterprise"),
        Reply::text("ok"),
    ];
    let (site, model) = with_model(site(), replies);
    site.configure("[agents.default]\nsubagents = [\"clerk\"]\n[agents.clerk]");

    site.host(["run", "go"]).exits(0);

    let last = model.requests().pop().unwrap().to_string();
    assert!(
        last.contains("agent-clerk") && last.contains("enterprise") && !last.contains("starter"),
        "{last}"
    );
}
