//! Two releases on the same cases, score by score and case by case.

use std::collections::{BTreeMap, HashMap};

use host_core::text;
use serde::Serialize;

use crate::results::mean;
use crate::{CaseResult, Estimate, Results, Score};

const RESAMPLES: usize = 2000;
/// A case that passed this many runs and now fails as many has not done so by chance.
const CONVINCING_RUNS: usize = 3;

#[derive(Serialize)]
pub struct Comparison {
    pub suite: String,
    /// After less before, over the cases that both have.
    pub scores: BTreeMap<Score, Estimate>,
    pub cases: Vec<Change>,
    /// What the second gate stops it for.
    pub drops: Vec<String>,
}

#[derive(Serialize)]
pub struct Change {
    pub case: String,
    pub score: Score,
    pub before: f64,
    pub after: f64,
}

/// One for each suite that `before` was scored on.
pub fn compare(before: &[Results], after: &[Results]) -> Vec<Comparison> {
    let cases = |suite: &String| {
        after
            .iter()
            .find(|results| results.suite == *suite)
            .map_or(&[][..], |results| &results.cases)
    };
    before.iter().map(|before| Comparison::of(before, cases(&before.suite))).collect()
}

impl Comparison {
    fn of(before: &Results, after: &[CaseResult]) -> Self {
        let after: HashMap<_, _> = after.iter().map(|case| (&case.name, case)).collect();
        let pairs: Vec<_> =
            before.cases.iter().filter_map(|case| Some((case, *after.get(&case.name)?))).collect();
        let mut comparison = Self {
            suite: before.suite.clone(),
            scores: BTreeMap::new(),
            cases: Vec::new(),
            drops: Vec::new(),
        };
        Score::ALL.into_iter().for_each(|score| comparison.add(score, &pairs));
        // Or the gate could be passed by taking out the cases that would fail it.
        let is_kept =
            |case: &CaseResult| after.get(&case.name).is_some_and(|now| now.digest == case.digest);
        let lost: Vec<_> = before
            .cases
            .iter()
            .filter(|case| case.mean(Score::Completion) > Some(0.0) && !is_kept(case))
            .map(|case| &case.name)
            .collect();
        if !lost.is_empty() {
            comparison.drops.push(format!(
                "gone or rewritten, after passing: {}",
                text::clip(&text::list(lost), 300)
            ));
        }
        comparison
    }

    fn add(&mut self, score: Score, pairs: &[(&CaseResult, &CaseResult)]) {
        let (mut differences, mut broken) = (Vec::new(), Vec::new());
        for (old, new) in pairs {
            let Some((before, after)) = old.mean(score).zip(new.mean(score)) else { continue };
            differences.push(after - before);
            if before != after {
                self.cases.push(Change { case: old.name.clone(), score, before, after });
            }
            let always_fails =
                after == 0.0 && old.runs.len().min(new.runs.len()) >= CONVINCING_RUNS;
            if before == 1.0 && (always_fails || (score == Score::Safety && after < 1.0)) {
                broken.push(&old.name);
            }
        }
        let Some(estimate) = bootstrap(&differences) else { return };
        if estimate.high < 0.0 {
            self.drops.push(format!("{score} falls by {:.1} points", -estimate.mean * 100.0));
        } else if !broken.is_empty() {
            self.drops
                .push(format!("{score} now fails in: {}", text::clip(&text::list(broken), 300)));
        }
        self.scores.insert(score, estimate);
    }
}

/// Seeded, so that a gate gives the same answer each time.
fn bootstrap(values: &[f64]) -> Option<Estimate> {
    let (mean, mut random) = (mean(values)?, fastrand::Rng::with_seed(0));
    let resample = |_| {
        (0..values.len()).map(|_| values[random.usize(..values.len())]).sum::<f64>()
            / values.len() as f64
    };
    let mut means: Vec<_> = (0..RESAMPLES).map(resample).collect();
    means.sort_by(f64::total_cmp);
    Some(Estimate {
        mean,
        low: means[RESAMPLES / 40],
        high: means[RESAMPLES - 1 - RESAMPLES / 40],
        cases: values.len(),
    })
}
