//! Kills runs that have side effects, at random moments, and goes on with each as an operator would.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::{MockModel, Reply, Site};

const STEPS: usize = 24;

#[derive(Debug, Default)]
pub struct Soaked {
    pub kills: usize,
    pub sessions: usize,
    /// Calls whose outcome the host reported as unknown, by what had become of them.
    pub happened: usize,
    pub not_happened: usize,
}

/// Panics if an effect happens twice, is lost, or a session cannot go on.
pub fn soak(binary: &Path, kills: usize, seed: u64) -> Soaked {
    let site = Site::new(binary);
    site.install("probe", "needs.dirs.data.access = \"write\"");
    let model = MockModel::scripted(|_, request| {
        let messages = request["messages"].as_array().unwrap();
        let path = format!("/data/{}", messages[1]["content"].as_str().unwrap());
        match messages.iter().filter(|message| message["role"] == "assistant").count() {
            STEPS => Reply::text("done"),
            step => Reply::calls([
                ("probe_count", json!({})),
                ("probe_append", json!({"path": path, "text": step.to_string()})),
                ("probe_write_text", json!({"path": "/data/last", "text": step.to_string()})),
            ]),
        }
    });
    site.configure(&model.config());
    site.configure("[grants.probe]\ndirs.data = { path = \"data\", access = \"write\" }\n[agents.default]\nauto_approve = [\"*\"]");
    let whole_run = |session| {
        let started = Instant::now();
        site.host(["run", "--session", session, session]).exits(0);
        started.elapsed()
    };
    let longest = whole_run("cold").min(whole_run("warm")) / 2;
    let (mut random, mut soaked) = (fastrand::Rng::with_seed(seed), Soaked::default());
    while soaked.kills < kills {
        soaked.sessions += 1;
        one_session(&site, &mut soaked, || longest.mul_f64(random.f64() * 1.5));
    }
    soaked
}

fn one_session(site: &Site, soaked: &mut Soaked, mut lifetime: impl FnMut() -> Duration) {
    let id = &*format!("s{}", soaked.sessions);
    let effects = || std::fs::read_to_string(site.path(format!("data/{id}"))).unwrap_or_default();
    let begin = vec!["run", "--session", id, id];
    let mut command = begin.clone();
    loop {
        let running = site.spawn(command.into_iter().chain(["--json"]));
        std::thread::sleep(lifetime());
        let ended = running.kill();
        command = match ended.code {
            Some(0) => break,
            None => {
                soaked.kills += 1;
                vec!["resume", id]
            }
            Some(3) => {
                let line = ended.json()["waits"][0]["question"]["unknown_outcome"]["execution"]["arguments"]["text"].take();
                let has_happened = effects().lines().any(|written| line == written);
                *if has_happened { &mut soaked.happened } else { &mut soaked.not_happened } += 1;
                vec!["answer", id, if has_happened { "happened" } else { "again" }]
            }
            Some(_) => {
                ended.exits(2).says("there is no session");
                assert_eq!(effects(), "");
                begin.clone()
            }
        };
    }
    assert_eq!(
        effects(),
        (0..STEPS).map(|step| format!("{step}\n")).collect::<String>(),
        "session {id}"
    );
}
