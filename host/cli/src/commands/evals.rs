//! `host replay`, `host cases` and `host eval`.

use std::path::Path;

use host_core::disk::{self, Readers};
use host_core::{Fault, SessionFilter, SessionId, text};
use host_evals::replay::{self, Replayer};
use host_evals::{Options, RunResult, Suite, report};
use host_harness::{Error, Harness};
use host_ops::release::Gates;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::arguments::Global;
use crate::arguments::improving::{Eval, Pace, Replay, Sessions, Tools};
use crate::exit::Exit;
use crate::signals::Interrupt;
use crate::{terminal, views};

pub(super) async fn replay(
    harness: &Harness,
    global: &Global,
    arguments: Replay,
) -> Result<Exit, Error> {
    let tools = match arguments.tools {
        Tools::Recorded => replay::Tools::Recorded,
        Tools::Live => replay::Tools::Live,
    };
    let (set_up, mut replays) = (harness.on(arguments.release.as_ref()).await?, Vec::new());
    let mut replayer = Replayer::new(&set_up, tools).await?;
    for session in arguments.sessions.find(harness).await? {
        replays.push(replayer.replay(&session).await?);
    }
    global.report(&replays, views::evals::replays(&replays));
    Ok(Exit::done_if(replays.iter().all(|replay| replay.departure.is_none())))
}

pub(super) async fn cases(
    harness: &Harness,
    global: &Global,
    sessions: Sessions,
    replace: &[String],
) -> Result<Exit, Error> {
    let file = host_evals::draw(harness, &sessions.find(harness).await?, replace).await?;
    Ok(global.report(&json!({"cases": file}), file.trim_end()))
}

pub(super) async fn eval(
    harness: &Harness,
    global: &Global,
    arguments: Eval,
) -> Result<Exit, Error> {
    let mut suite = arguments.pace.suite(&arguments.file)?;
    arguments.case.iter().try_for_each(|text| suite.only(text))?;
    // Found now, and not after an hour of runs.
    for file in arguments.html.iter().chain(&arguments.junit) {
        disk::folder("the report's folder", disk::absolute(file)?.parent().unwrap_or(file))?;
        if file.is_file()
            && std::fs::read(file)
                .is_ok_and(|bytes| bytes.first().is_some_and(|first| *first != b'<'))
        {
            return Err(Fault::new(
                format!("{} is no report, and is left as it is", file.display()),
                "choose another name",
            )
            .into());
        }
    }
    let set_up = harness.on(arguments.release.as_ref()).await?;
    let running = async |options: &Options<'_>| host_evals::run(&set_up, &suite, options).await;
    let Some(results) = arguments.pace.showing(suite.runs(), running).await? else {
        return Ok(Exit::Cancelled);
    };
    let mut gates = Gates::of(
        harness,
        std::slice::from_ref(&results),
        &harness.releases().await?.rollout().await?,
    )
    .await?;
    gates
        .comparisons
        .retain(|comparison| comparison.suite == results.suite && arguments.case.is_none());
    global.report(
        &json!({"results": results, "gates": gates}),
        format_args!("{}\n{}", views::evals::results(&results), views::evals::gates(&gates)),
    );
    if let Some(file) = &arguments.html {
        write(
            file,
            Ok(report::html(&results, &views::evals::gates(&gates), views::records::timeline)
                .into()),
        )?;
    }
    if let Some(file) = &arguments.junit {
        write(file, report::junit(&results))?;
    }
    Ok(Exit::done_if(gates.shortfalls.is_empty()))
}

fn write(file: &Path, bytes: std::io::Result<Vec<u8>>) -> Result<(), Fault> {
    bytes
        .and_then(|bytes| disk::write_atomically(file, &bytes, Readers::Anyone))
        .map_err(|error| disk::unwritable(file, &error))
}

impl Sessions {
    async fn find(self, harness: &Harness) -> Result<Vec<SessionId>, Error> {
        let Some(count) = self.last else { return Ok(self.ids) };
        let (store, mut found) = (harness.store().await?, Vec::new());
        for summary in store.sessions(SessionFilter::latest(u32::MAX)).await? {
            if found.len() == count as usize {
                break;
            }
            found.extend(harness.can_continue(&summary.session).await?.then_some(summary.session));
        }
        if found.len() < count as usize {
            terminal::say(format_args!(
                "note: this config has {}",
                text::count(found.len(), "session")
            ));
        }
        Ok(found)
    }
}

impl Pace {
    pub(super) fn suite(self, file: &Path) -> Result<Suite, Error> {
        let mut suite = Suite::read(file)?;
        suite.repeat = self.repeat.unwrap_or(suite.repeat);
        Ok(suite)
    }

    /// With a progress bar, where there is a terminal.
    pub(super) async fn showing<T>(
        self,
        runs: usize,
        work: impl AsyncFnOnce(&Options<'_>) -> T,
    ) -> T {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} runs, {eta} left{msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let (bar, interrupt, faulty) = (
            ProgressBar::new(runs as u64).with_style(style),
            Interrupt::listen(),
            std::cell::Cell::new(0),
        );
        let on_run = |run: &RunResult| {
            if !run.problems.is_empty() {
                faulty.update(|count| count + 1);
                bar.set_message(format!(", {} with problems", faulty.get()));
            }
            bar.inc(1);
        };
        bar.tick();
        let done =
            work(&Options { jobs: self.jobs, cancel: interrupt.token.clone(), on_run: &on_run })
                .await;
        bar.finish_and_clear();
        done
    }
}
