//! A whole company at once.

use std::time::{Duration, Instant};

use futures::future::join_all;
use host_testkit::{MockModel, Reply, Served, Site, runtime};
use serde_json::json;

use crate::HOST;
use crate::contender::{Job, PEERS, Round};
use crate::measure::{cpu_of, high_water_megabytes};
use crate::sessions::offered;

const SESSIONS: usize = 2000;
const USERS: usize = 200;
const STEPS: usize = 10;

/// Has the first message echoed ten times. It then says `done`, if the request holds that text and no other session's.
fn slow_model() -> MockModel {
    MockModel::forgetful(|number, request| {
        let Some(echo) = offered(request, "echo") else { return Reply::text("[]") };
        let told = request["messages"].to_string();
        let marks: Vec<_> =
            told.split("mark<").skip(1).map(|rest| rest.split_once('>').unwrap().0).collect();
        let step = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool")
            .count();
        let text = format!("mark<{}> {step}", marks[0]);
        let reply = match step {
            _ if marks.iter().any(|mark| *mark != marks[0]) => Reply::text("mixed up"),
            STEPS if marks[0].starts_with("ours") => Reply::text(marks[0]),
            STEPS => Reply::text("done"),
            _ => Reply::call_as(number, echo, &json!({"text": text}).to_string()),
        };
        reply.after(Duration::from_millis(200))
    })
}

pub(crate) fn sessions_beside_the_peers() {
    let (site, model) = (Site::new(HOST), slow_model());
    site.install("echo", "");
    site.configure(&model.config());
    site.value("echo_echo", json!({"text": "compiled"}));
    let served = Served::start(&site);
    let (proxy, process) =
        (served.client(&site.token("gateway --proxy")), served.running.child.id());
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let session = async |number: usize| {
        let (user, mark) = (
            proxy.with("x-forwarded-user", &format!("u{}", number % USERS)),
            format!("ours{number}"),
        );
        let body = json!({"input": format!("mark<{mark}>"), "wait": true});
        assert_eq!(
            user.send(&http, "POST", "/v1/sessions", &body).await.unwrap().is(200).json()["answer"],
            mark
        );
    };

    let (before, started) = (cpu_of(process), Instant::now());
    runtime().block_on(join_all((0..SESSIONS).map(session)));
    let (ours, took) =
        (SESSIONS as f64 / (cpu_of(process) - before).as_secs_f64(), started.elapsed());
    println!(
        "{SESSIONS} sessions in {took:.1?} and {:.0} MB: {ours:.0} for each CPU-second",
        high_water_megabytes(process).unwrap()
    );

    // So many take a peer minutes, so only the one that is best at 50 gets as many as we had.
    let rate = |peer, sessions, rounds| {
        let turns = vec!["mark<{session}>".to_owned()];
        let job = Job {
            url: model.url(),
            tool: "echo".into(),
            turns,
            sessions,
            rounds,
            patience: 600,
            ..Job::default()
        };
        let Round { done, cpu } = job.run(&site, peer)?.pop()?;
        let theirs = done as f64 / cpu;
        println!(
            "  {peer}: {done} of {sessions} done, {theirs:.1} for each CPU-second, ratio {:.1}",
            ours / theirs
        );
        Some((peer, theirs))
    };
    let rates = PEERS.into_iter().filter_map(|peer| rate(peer, 50, 2));
    if let Some((best, _)) = rates.max_by(|a, b| a.1.total_cmp(&b.1)) {
        rate(best, SESSIONS, 1);
    }
}
