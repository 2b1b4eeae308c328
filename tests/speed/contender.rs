//! Runs one job on the host's library or on a peer, each in a process of its own.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use agent_host::{Config, Harness, Run, UserDirs, Watch};
use futures::future::join_all;
use host_testkit::{Site, repository, runtime};
use serde::{Deserialize, Serialize};

use crate::measure::process_cpu;

/// A Python that has `tests/peers/requirements.txt`.
const PYTHON: &str = "PEER_PYTHON";

pub(crate) const US: &str = "host";
pub(crate) const PEERS: [&str; 5] =
    ["LangGraph", "Strands Agents", "Strands Harness", "OpenAI Agents", "Pydantic AI"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Of the model.
    pub(crate) url: String,
    /// A peer's tool, and how many more it gets. The host's come from its config.
    pub(crate) tool: String,
    pub(crate) more_tools: usize,
    /// What the user says. `{session}` stands for a number that differs for each session.
    pub(crate) turns: Vec<String>,
    /// Each round runs this many sessions at once.
    pub(crate) sessions: usize,
    pub(crate) rounds: usize,
    /// In seconds, for one session.
    pub(crate) patience: u64,
    /// A database for LangGraph's checkpoints. The host's store comes from its config.
    pub(crate) postgres: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Round {
    /// In seconds, of all threads.
    pub(crate) cpu: f64,
    /// The sessions whose last answer was `done`.
    pub(crate) done: usize,
}

/// A script of `tests/peers`, if the peers are installed.
pub(crate) fn peer(site: &Site, script: &str) -> Option<Command> {
    let python = std::env::var_os(PYTHON).or_else(|| {
        println!("set {PYTHON} to compare with the peers");
        None
    })?;
    let mut command = site.program(python);
    command.args(["-W", "ignore"]).arg(repository().join("tests/peers").join(script));
    Some(command)
}

/// This program, to do one of its parts in a process of its own.
pub(crate) fn child(site: &Site, part: &str) -> Command {
    let mut command = site.program(std::env::current_exe().unwrap());
    command.arg(part);
    command
}

pub(crate) fn rounds(command: &mut Command) -> Vec<Round> {
    let output = command
        .stderr(if std::env::var_os("VERBOSE").is_some() {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .output()
        .unwrap();
    assert!(output.status.success(), "{command:?} failed; set VERBOSE to see why");
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

impl Job {
    pub(crate) fn run(&self, site: &Site, who: &str) -> Option<Vec<Round>> {
        let mut command =
            if who == US { child(site, "--job") } else { peer(site, "frameworks.py")? };
        command.args((who != US).then_some(who)).arg(serde_json::to_string(self).unwrap());
        Some(rounds(&mut command))
    }
}

pub(crate) fn harness() -> Arc<Harness> {
    Arc::new(Harness::new(Config::find(None, UserDirs::find().unwrap()).unwrap().accept().unwrap()))
}

/// Prints what `work`, which counts what it got done, has cost.
pub(crate) async fn print_round(work: impl Future<Output = usize>) {
    let (before, done) = (process_cpu(), work.await);
    println!(
        "{}",
        serde_json::to_string(&Round { cpu: (process_cpu() - before).as_secs_f64(), done })
            .unwrap()
    );
}

/// The host's side of [`Job::run`].
pub(crate) fn do_job(job: &str) {
    let (job, harness) = (serde_json::from_str::<Job>(job).unwrap(), harness());
    let session = async |number: usize| {
        let (mut session, mut answer) = (None, None);
        for turn in &job.turns {
            let run = Run {
                input: turn.replace("{session}", &number.to_string()),
                session,
                ..Run::default()
            };
            let report = harness.run(run, Watch::default()).await.unwrap();
            (session, answer) = (Some(report.session), report.answer);
        }
        answer.as_deref() == Some("done")
    };
    runtime().block_on(async {
        harness.prepare(&Run::default()).await.unwrap();
        for first in (0..job.rounds).map(|round| round * job.sessions) {
            let all = (first..first + job.sessions).map(|number| {
                tokio::time::timeout(Duration::from_secs(job.patience), session(number))
            });
            print_round(async {
                join_all(all).await.into_iter().filter(|done| *done == Ok(true)).count()
            })
            .await;
        }
    });
}
