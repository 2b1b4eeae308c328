//! The loop: its cost for each step, its journal, and how it stands up to faults and kills.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::extract::Path;
use axum::http::StatusCode;
use host_testkit::{MockModel, Reply, Server, Site};
use serde_json::{Value, json};

use crate::HOST;
use crate::contender::{Job, PEERS, US};
use crate::measure::{command, median, report};

/// Each framework has its own name for the same tool.
pub(crate) fn offered<'a>(request: &'a Value, ending: &str) -> Option<&'a str> {
    let mut names =
        request["tools"].as_array()?.iter().filter_map(|tool| tool["function"]["name"].as_str());
    names.find(|name| name.ends_with(ending))
}

/// Echoes as many times as the first message says, and knows the step only from the last call.
pub(crate) fn echoing(site: Site) -> (Site, MockModel) {
    let model = MockModel::forgetful(|number, request| {
        let Some(echo) = offered(request, "echo") else { return Reply::text("[]") };
        let messages = request["messages"].as_array().unwrap();
        let last = messages
            .iter()
            .rev()
            .find_map(|message| message["tool_calls"][0]["function"]["arguments"].as_str());
        let text = last.map_or_else(|| request["messages"].to_string(), str::to_owned);
        let left = text
            .split("left ")
            .nth(1)
            .unwrap()
            .split(|c: char| !c.is_ascii_digit())
            .next()
            .unwrap();
        match left.parse::<u32>().unwrap() {
            0 => Reply::text("done"),
            left => Reply::call_as(
                number,
                echo,
                &json!({"text": format!("left {}", left - 1)}).to_string(),
            ),
        }
    });
    site.install("echo", "");
    site.configure(&format!(
        "{}[agents.default]\nmax_steps = 20000\nmax_tokens = 1000000000",
        model.config()
    ));
    (site, model)
}

pub(crate) fn steps_beside_the_peers() {
    let (site, model) = echoing(Site::new(HOST));
    for (steps, rounds) in [(10, 31), (100, 6)] {
        let turns = vec![format!("left {steps}")];
        let job = Job {
            url: model.url(),
            tool: "echo".into(),
            turns,
            sessions: 1,
            rounds,
            patience: 60,
            ..Job::default()
        };
        let cpu_per_step = |who| {
            let rounds = job.run(&site, who)?;
            assert!(rounds.iter().all(|round| round.done == 1), "{who}");
            Some(median(
                rounds[1..]
                    .iter()
                    .map(|round| Duration::from_secs_f64(round.cpu) / steps)
                    .collect(),
            ))
        };
        let ours = cpu_per_step(US).unwrap();
        println!("CPU for each of {steps} steps: {ours:.1?}");
        for (peer, theirs) in PEERS.into_iter().filter_map(|peer| Some((peer, cpu_per_step(peer)?)))
        {
            report("  ", ours, peer, theirs);
        }
    }
}

pub(crate) fn journal() {
    let (site, _model) = echoing(Site::new(HOST));
    for steps in [10, 100, 1000] {
        let id = &*steps.to_string();
        site.host(["run", "--session", id, &format!("left {steps}")]).exits(0);
        let events = site.host(["trace", id, "--json"]).stdout.len();
        println!("{steps} steps: {} bytes of events for each", events / steps);
    }
    let next_turn = || command(&mut site.command(["run", "--session", "1000", "more"]), "done");
    println!(
        "a process that opens 1,000 steps and takes one more: {:.1?}",
        median((0..9).map(|_| next_turn()).collect())
    );
}

pub(crate) fn soak() {
    println!("{:?}", host_testkit::soak(HOST.as_ref(), 1000, 2));
}

#[derive(Clone, Copy)]
enum Fate {
    Works,
    Fails,
    Hangs,
    IsGarbled,
}

/// One call in five goes wrong, in each of three ways alike.
fn fates(seed: u64) -> impl Fn() -> Fate + Clone {
    let random = std::sync::Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)));
    move || {
        *[Fate::Fails, Fate::Hangs, Fate::IsGarbled]
            .get(random.lock().unwrap().usize(..15))
            .unwrap_or(&Fate::Works)
    }
}

/// Every contender runs at once, since most of the time goes on waiting for what hangs.
pub(crate) fn faults_beside_the_peers() {
    std::thread::scope(|threads| {
        for who in [US].into_iter().chain(PEERS) {
            threads.spawn(move || under_faults(who));
        }
    });
}

fn under_faults(who: &str) {
    const TASKS: usize = 500;

    let fate = fates(1);
    let page = async move |Path(page): Path<u32>| match fate() {
        Fate::Works => (StatusCode::OK, format!("page {page} is fine")),
        Fate::Fails => (StatusCode::SERVICE_UNAVAILABLE, "busy".to_owned()),
        Fate::IsGarbled => (StatusCode::OK, "\u{0}<ht".to_owned()),
        Fate::Hangs => std::future::pending().await,
    };
    let web = Server::start(axum::Router::new().route("/{page}", axum::routing::get(page)));
    let (fate, address) = (fates(2), web.address);
    let model = MockModel::forgetful(move |number, request| {
        let Some(get) = offered(request, "get") else { return Reply::text("[]") };
        let told = request["messages"].to_string();
        match (fate(), (0..5).find(|page| !told.contains(&format!("page {page} is fine")))) {
            (Fate::Fails, _) => Reply::error(503, "busy"),
            (Fate::Hangs, _) => Reply::stall(),
            (Fate::IsGarbled, _) => Reply::call_as(number, get, "{\"url\": \"http://"),
            (Fate::Works, Some(page)) => Reply::call_as(
                number,
                get,
                &json!({"url": format!("http://{address}/{page}")}).to_string(),
            ),
            (Fate::Works, None) => Reply::text("done"),
        }
    });
    let site = Site::new(HOST);
    site.configure(&format!(
        "{}[grants.http]\nhttp.api.url = \"http://{address}\"",
        model.config()
    ));
    let turns = vec!["Read five pages.".to_owned()];
    let job = Job {
        url: model.url(),
        tool: "get".into(),
        turns,
        sessions: TASKS,
        rounds: 1,
        patience: 15 * 60,
        ..Job::default()
    };
    let started = Instant::now();
    if let Some(rounds) = job.run(&site, who) {
        println!("{who}: {} of {TASKS} done, in {:.0?}", rounds[0].done, started.elapsed());
    }
}
