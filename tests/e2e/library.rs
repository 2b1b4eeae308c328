//! The host as a library, with tools of the embedder's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_host::core::{Decision, Effect, ErrorKind, Question, Status, ToolError};
use agent_host::{Caller, Config, Harness, NativeTool, Run, UserDirs, Watch, patiently};
use host_testkit::{Reply, Site, runtime, target_dir};
use serde_json::json;

use crate::{site, with_model};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    /// In cents.
    amount: u32,
}

fn harness(site: &Site, tool: NativeTool) -> Harness {
    bare_harness(site).with_tool(tool)
}

fn bare_harness(site: &Site) -> Harness {
    let user_dirs = UserDirs {
        config: site.path("config"),
        state: site.path("state"),
        cache: target_dir().join("tmp/cache/agent-host"),
    };
    let config = Config::find(Some(&site.path("host.toml")), user_dirs).unwrap().accept().unwrap();
    Harness::new(config)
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

        let elsewhere = bare_harness(&site);
        let refusal = patiently(|| {
            elsewhere.decide(&report.session, None, Decision::Approved, Watch::default())
        })
        .await;
        assert!(refusal.unwrap_err().to_string().contains("answer it in that program"));

        let approve =
            || harness.decide(&report.session, None, Decision::Approved, Watch::default());
        patiently(approve).await.unwrap();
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
    assert!(nameless.err().unwrap().message.contains("not a group"));
    let bare = NativeTool::new("bank_pay", "Pays.", Effect::Once, async |_: u32, _| Ok(()));
    assert!(bare.err().unwrap().message.contains("no object"));
}

#[test]
fn a_native_tool_takes_no_misspelt_argument_at_any_depth() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Batch {
        payments: Vec<Payment>,
    }
    let count = async |batch: Batch, _| Ok(batch.payments.len());
    let site = site();
    let harness =
        harness(&site, NativeTool::new("bank_pay", "Pays.", Effect::Read, count).unwrap());
    let call = |arguments: serde_json::Value| {
        let (name, arguments) = ("bank_pay".parse().unwrap(), arguments.into());
        runtime()
            .block_on(harness.call(&name, &arguments, None, Watch::default()))
            .unwrap()
            .outcome
            .label()
    };

    let sent = [
        json!({"payments": [{"amount": 1}]}),
        json!({"payments": [], "dryrun": true}),
        json!({"payments": [{"amount": 1, "dryrun": true}]}),
    ];
    assert_eq!(sent.map(call), ["ok", "invalid input", "invalid input"]);
}

#[test]
fn a_native_tool_can_need_a_second_person_and_be_braked() {
    let (site, _model) = with_model(site(), [Reply::call("bank_pay", json!({"amount": 1}))]);
    site.configure("[approvals]\nsecond_person = [\"bank_*\"]");
    let pay = NativeTool::new("bank_pay", "Pays.", Effect::Once, async |_: Payment, _| Ok(()));
    let harness = harness(&site, pay.unwrap());

    runtime().block_on(async {
        let report = harness.run(go(), Watch::default()).await.unwrap();
        let own = harness.decide(&report.session, None, Decision::Approved, Watch::default()).await;
        assert!(own.unwrap_err().to_string().contains("a second person"));
        let braked = agent_host::Braked::Tool("bank_pay".parse().unwrap());
        assert_eq!(harness.brake(braked.clone(), None, harness.user()).await.unwrap().on, braked);
    });
}
