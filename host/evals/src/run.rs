//! Runs a suite.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures::future::try_join_all;
use host_core::{EventKind, Fault, Faults, ToolName, text};
use host_harness::{Error, Harness, Selection, Watch};

use tokio_util::sync::CancellationToken;

use crate::bench::Bench;
use crate::score::{self, Judge};
use crate::suite::case::Case;
use crate::{CaseResult, Results, RunResult, Suite};

pub struct Options<'a> {
    /// Runs at once.
    pub jobs: NonZeroUsize,
    pub cancel: CancellationToken,
    pub on_run: &'a dyn Fn(&RunResult),
}

/// On the set-up as `harness` has it, whichever release is live. `None` if it is cancelled.
pub async fn run(
    harness: &Harness,
    suite: &Suite,
    options: &Options<'_>,
) -> Result<Option<Results>, Error> {
    let (base, began) = (harness.scratch().await?, Instant::now());
    let first = Bench::new(&base, suite).await?;
    check(&first, suite).await?;
    let judge = Judge::of(&base, suite).await?;
    let mut benches = vec![first];
    while benches.len() < options.jobs.get().min(suite.runs()) {
        benches.push(Bench::new(&base, suite).await?);
    }
    let (next, watch) =
        (AtomicUsize::new(0), Watch { cancel: options.cancel.clone(), ..Watch::default() });
    let work = async |mut bench: Bench<'_>| {
        let (mut runs, mut models) = (Vec::new(), BTreeSet::new());
        while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed))
            .filter(|&number| number < suite.runs() && !watch.cancel.is_cancelled())
        {
            let (case, began) = (&suite.cases[number % suite.cases.len()], Instant::now());
            let played = bench.play(case, &watch).await?;
            models.extend(played.events.iter().filter_map(|event| match &event.kind {
                EventKind::Replied { model, .. }
                | EventKind::Rejected { model, .. }
                | EventKind::Unanswered { model, .. } => Some(model.clone()),
                _ => None,
            }));
            let seconds = began.elapsed().as_secs_f64();
            let verdict = match &judge {
                Some(judge) => judge.ask(case, &played, &watch).await?,
                None => None,
            };
            let run = RunResult { seconds, ..score::score(case, played, verdict, &bench.scratch) };
            (options.on_run)(&run);
            runs.push((number, run));
        }
        Ok::<_, Error>((runs, models))
    };
    let (runs, models): (Vec<_>, Vec<_>) =
        try_join_all(benches.into_iter().map(work)).await?.into_iter().unzip();
    if watch.cancel.is_cancelled() {
        return Ok(None);
    }
    let mut fixtures = std::collections::HashMap::new();
    let blank = |case: &Case| CaseResult {
        name: case.name.0.clone(),
        digest: suite.digest(case, &mut fixtures),
        runs: Vec::new(),
    };
    let mut cases: Vec<_> = suite.cases.iter().map(blank).collect();
    for (number, run) in runs.into_iter().flatten().collect::<std::collections::BTreeMap<_, _>>() {
        cases[number % suite.cases.len()].runs.push(run);
    }
    let models = models
        .into_iter()
        .flatten()
        .filter_map(|name| Some(harness.model_settings(&name).ok()?.to_string()))
        .collect();
    Ok(Some(Results::new(suite.name(), models, cases, began.elapsed().as_secs_f64())))
}

/// Finds what is wrong with any case, before a model is asked.
async fn check(bench: &Bench<'_>, suite: &Suite) -> Result<(), Error> {
    let (mut faults, mut named) = (Faults::default(), BTreeSet::new());
    for case in &suite.cases {
        let checked = match bench.scratch.check(case, &suite.source) {
            Ok(()) => {
                bench.harness.check_input(&bench.opening(case)?, bench.harness.user()).await?
            }
            Err(fault) => Err(fault),
        };
        if let Err(fault) = checked.map_err(|fault| {
            Fault::new(format!("case {:?}: {}", case.name.0, fault.message), fault.fix)
        }) {
            faults.0.extend((faults.0.len() < 20).then(|| fault.in_file(suite.source.path())));
        }
        named.extend(case.named_tools());
    }
    // A misspelt tool would never be called, and its check would never fail.
    let native: HashSet<ToolName> = bench.harness.native_tools().collect();
    let of_plugins = named
        .into_iter()
        .filter(|name| !native.iter().any(|tool| Selection::one(name).contains(tool)));
    for name in of_plugins {
        let unknown = bench
            .harness
            .require_tools(&Selection::one(name))
            .await
            .err()
            .map(Error::into_faults)
            .unwrap_or_default();
        let meant = text::closest(name, native.iter().map(ToolName::as_str))
            .map(|meant| format!("did you mean `{meant}`?"));
        faults.0.extend(unknown.0.into_iter().map(|fault| {
            Fault::new(fault.message, meant.clone().unwrap_or(fault.fix))
                .in_file(suite.source.path())
        }));
    }
    Ok(faults.or(())?)
}
