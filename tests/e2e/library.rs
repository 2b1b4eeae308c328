//! The host as a library, with tools of the embedder's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_host::core::{Decision, Effect, ErrorKind, Question, Status, ToolError};
use agent_host::{Caller, Config, Harness, NativeTool, Run, UserDirs, Watch};
use host_testkit::{Reply, Site, runtime, target_dir};
use serde_json::json;

use crate::{site, with_model};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    /// In cents.
    amount: u32,
}

fn harness(site: &Site, tool: NativeTool) -> Harness {
    let user_dirs = UserDirs {
        config: site.path("config"),
        state: site.path("state"),
        cache: target_dir().join("tmp/cache/agent-host"),
    };
    let config = Config::find(Some(&site.path("host.toml")), user_dirs).unwrap().accept().unwrap();
    Harness::new(config).with_tool(tool)
}

fn go() -> Run {
    Run { input: "Pay.".into(), ..Run::default() }
}

#[test]
fn a_native_tool_waits_for_approval_and_one_that_panics_is_not_repeated() {
    let calls = [40, 0].map(|amount| Reply::call("bank_pay", json!({"amount": amount})));
    let (site, model) = with_model(site(), calls);
    let paid = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&paid);
    let pay = move |Payment { amount }, _| {
        counter.fetch_add(1, Ordering::SeqCst);
        async move { Ok(format!("paid in {} parts", 80 / amount)) }
    };
    let harness = harness(&site, NativeTool::new("bank_pay", "Pays.", Effect::Once, pay).unwrap());

    runtime().block_on(async {
        let report = harness.run(go(), Watch::default()).await.unwrap();
        assert_eq!((report.status, paid.load(Ordering::SeqCst)), (Status::Waiting, 0));
        assert!(model.requests()[0]["tools"].to_string().contains("In cents."));

        let approve =
            || harness.decide(&report.session, None, Decision::Approved, Watch::default());
        approve().await.unwrap();
        assert!(model.last_told().contains("paid in 2 parts"));
        let waits = approve().await.unwrap().waits;
        assert!(matches!(&waits[0].question, Question::UnknownOutcome { .. }), "{waits:?}");
        assert_eq!(paid.load(Ordering::SeqCst), 2);
    });
}

#[test]
fn a_native_read_is_timed_out_and_tried_again_with_the_same_key() {
    let (site, model) =
        with_model(site(), [Reply::call("bank_quote", json!({"amount": 1})), Reply::text("ok")]);
    site.configure("[tools.bank_quote]\ntimeout = \"50ms\"");
    let keys = Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = Arc::clone(&keys);
    let quote = move |_: Payment, caller: Caller| {
        let mut seen = seen.lock().unwrap();
        seen.push(caller.idempotency_key);
        let attempt = seen.len();
        async move {
            match attempt {
                1 => std::future::pending().await,
                2 => Err(ToolError::new(ErrorKind::Unavailable, "busy")),
                _ => Ok("a fee of 3"),
            }
        }
    };
    let harness =
        harness(&site, NativeTool::new("bank_quote", "Quotes.", Effect::Read, quote).unwrap());

    runtime().block_on(harness.run(go(), Watch::default())).unwrap();

    let keys = keys.lock().unwrap();
    assert_eq!(*keys, [&keys[0]; 3].map(String::clone));
    assert!(model.last_told().contains("a fee of 3"));
}

#[test]
fn a_native_tool_needs_a_group_and_a_struct() {
    let nameless = NativeTool::new("pay", "Pays.", Effect::Once, async |_: Payment, _| Ok(()));
    assert!(nameless.err().unwrap().message.contains("no group"));
    let bare = NativeTool::new("bank_pay", "Pays.", Effect::Once, async |_: u32, _| Ok(()));
    assert!(bare.err().unwrap().message.contains("no object"));
}
