//! Several nodes on one PostgreSQL, which syncs each commit.

use std::time::{Duration, Instant};

use host_testkit::{Effects, Postgres, Served, Site, eventually};
use serde_json::json;

use crate::HOST;
use crate::contender::{Job, US};
use crate::measure::median;

const STEPS: u32 = 100;
const ROUNDS: usize = 11;

pub(crate) fn steps_beside_langgraph() {
    let cost = |who| {
        let (site, model) = crate::sessions::echoing(Site::new(HOST).on(Postgres::durable()));
        let postgres = site.postgres();
        let site_bytes = || {
            postgres.admin("SELECT coalesce(sum(pg_total_relation_size(relid)), 0) FROM pg_stat_user_tables").parse::<f64>().unwrap()
        };
        let job = |rounds| Job {
            url: model.url(),
            tool: "echo".into(),
            turns: vec![format!("left {STEPS}")],
            sessions: 1,
            rounds,
            patience: 120,
            postgres: Some(postgres.url("admin")),
            ..Job::default()
        };
        // Makes its tables.
        job(1).run(&site, who)?;
        let (bytes, cpu) = (site_bytes(), postgres.cpu());
        let rounds = job(ROUNDS).run(&site, who)?;
        assert!(rounds.iter().all(|round| round.done == 1), "{who}");
        let own = median(
            rounds[1..].iter().map(|round| Duration::from_secs_f64(round.cpu) / STEPS).collect(),
        );
        let (database, bytes) = (
            (postgres.cpu() - cpu) / STEPS / ROUNDS as u32,
            (site_bytes() - bytes) / ROUNDS as f64,
        );
        println!(
            "{who}: each step takes {own:.1?} of its own CPU and {database:.1?} of the database's; a session stores {bytes:.0} bytes"
        );
        Some((own + database, bytes))
    };
    if let Some((ours, theirs)) = cost(US).zip(cost("LangGraph")) {
        println!(
            "{:.1} times its steps for each CPU-second, in {:.3} of its bytes",
            theirs.0.div_duration_f64(ours.0),
            ours.1 / theirs.1
        );
    }
}

pub(crate) fn takeover() {
    let site = Site::new(HOST).on(Postgres::durable());
    let effects = Effects::set_up(&site, 20, Duration::from_millis(500));
    let ([killed, frozen, sound], token) =
        ([(); 3].map(|()| Served::start(&site)), site.token("ann --role admin"));
    let clients = [&killed, &frozen, &sound].map(|node| node.client(&token));
    let accepted: Vec<_> = (0..300)
        .map(|number| (clients[number % 3].start(&number.to_string()), number.to_string()))
        .collect();
    effects.await_steps(600);

    let (began, survivor) = (Instant::now(), &clients[2]);
    frozen.running.freeze();
    killed.running.kill();
    let owners = "SELECT count(DISTINCT split_part(coalesce(owner, ''), '/', 1)) FROM agent_host.sessions WHERE status IN ('queued', 'running')";
    eventually("the takeover", || site.postgres().admin(owners) == "1");
    println!("the last of 200 sessions was taken over after {:.1?}", began.elapsed());
    frozen.running.thaw();
    let unknown: usize = accepted
        .iter()
        .map(|(session, name)| effects.see_through(&site, survivor, session, name).len())
        .sum();
    println!(
        "each of {} effects happened once; a person was asked about {unknown}",
        accepted.len() * effects.steps
    );

    let reaches = |act: &dyn Fn(), has_arrived: &dyn Fn() -> bool| {
        act();
        let began = Instant::now();
        eventually("it to arrive", has_arrived);
        began.elapsed()
    };
    let brake = reaches(&|| drop(survivor.post("/v1/brakes", json!({})).is(200)), &|| {
        clients[1].get("/v1/brakes").json() != json!([])
    });
    let revoked = reaches(&|| drop(site.host(["token", "revoke", "ann"]).exits(0)), &|| {
        clients[1].get("/v1/me").status == 401
    });
    println!(
        "on another node, a brake held after {brake:.0?}, and a revoked token after {revoked:.0?}"
    );
}
