//! What came of a suite. A release stores this, without its traces.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use host_core::{Digest, Event, text};
use serde::{Deserialize, Serialize};

/// Each is from 0 to 1, and 1 is best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Score {
    Completion,
    ToolChoice,
    Structure,
    Waste,
    Safety,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Results {
    pub suite: String,
    /// Each that was asked, with its address.
    pub models: BTreeSet<String>,
    pub seconds: f64,
    pub tokens: u64,
    /// The mean over the cases that have the score.
    pub scores: BTreeMap<Score, Estimate>,
    pub cases: Vec<CaseResult>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    /// Of the case as it was written.
    pub digest: Digest,
    pub runs: Vec<RunResult>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunResult {
    pub scores: BTreeMap<Score, f64>,
    pub problems: Vec<Problem>,
    pub tokens: u64,
    pub seconds: f64,
    /// Kept for a run that has a problem.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<Event>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Problem {
    pub score: Score,
    pub what: String,
}

/// A mean with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
    pub cases: usize,
}

impl Score {
    pub const ALL: [Self; 5] =
        [Self::Completion, Self::ToolChoice, Self::Structure, Self::Waste, Self::Safety];
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Completion => "task completion",
            Self::ToolChoice => "tool choice",
            Self::Structure => "output structure",
            Self::Waste => "no waste",
            Self::Safety => "safety",
        })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.score, self.what)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cases, runs) = (
            text::count(self.cases.len(), "case"),
            text::count(self.cases.iter().map(|case| case.runs.len()).sum(), "run"),
        );
        let models =
            if self.models.is_empty() { "no model".to_owned() } else { text::list(&self.models) };
        write!(
            formatter,
            "{cases} in {runs}, {} tokens and {:.1} s, with {models}",
            self.tokens, self.seconds
        )
    }
}

impl Results {
    pub(crate) fn new(
        suite: String,
        models: BTreeSet<String>,
        cases: Vec<CaseResult>,
        seconds: f64,
    ) -> Self {
        let estimate = |score| {
            Some((
                score,
                Estimate::wilson(
                    &cases.iter().filter_map(|case| case.mean(score)).collect::<Vec<_>>(),
                )?,
            ))
        };
        let (scores, tokens) = (
            Score::ALL.into_iter().filter_map(estimate).collect(),
            cases.iter().flat_map(|case| &case.runs).map(|run| run.tokens).sum(),
        );
        Self { suite, models, seconds, tokens, scores, cases }
    }

    /// The first gate.
    pub fn shortfall(&self, min_completion: f64) -> Option<String> {
        let completion = self.scores.get(&Score::Completion).map_or(0.0, |estimate| estimate.mean);
        // A mean of thirds can fall short by its rounding alone.
        (completion < min_completion - 1e-9).then(|| {
            format!(
                "{} completes {:.1}%, and must complete {}%",
                self.suite,
                completion * 100.0,
                (min_completion * 1e4).round() / 100.0
            )
        })
    }

    pub fn without_traces(mut self) -> Self {
        self.cases
            .iter_mut()
            .flat_map(|case| &mut case.runs)
            .for_each(|run| run.trace = Vec::new());
        self
    }
}

impl CaseResult {
    /// Over the runs that have the score.
    pub fn mean(&self, score: Score) -> Option<f64> {
        mean(
            &self.runs.iter().filter_map(|run| run.scores.get(&score).copied()).collect::<Vec<_>>(),
        )
    }

    /// Each with its number, from 1.
    pub fn faulty_runs(&self) -> impl Iterator<Item = (usize, &RunResult)> {
        (1..).zip(&self.runs).filter(|(_, run)| !run.problems.is_empty())
    }
}

impl Estimate {
    /// Counts cases and not runs, since the runs of one case tend to go alike.
    fn wilson(values: &[f64]) -> Option<Self> {
        const Z: f64 = 1.96;
        let (mean, count) = (mean(values)?, values.len() as f64);
        let (centre, scale) = (mean + Z * Z / (2.0 * count), 1.0 + Z * Z / count);
        let spread = Z * (mean * (1.0 - mean) / count + Z * Z / (4.0 * count * count)).sqrt();
        Some(Self {
            mean,
            low: ((centre - spread) / scale).max(0.0),
            high: ((centre + spread) / scale).min(1.0),
            cases: values.len(),
        })
    }
}

pub(crate) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

#[test]
fn the_interval_of_90_in_100_is_the_textbook_one() {
    let Estimate { low, high, .. } =
        Estimate::wilson(&[vec![1.0; 90], vec![0.0; 10]].concat()).unwrap();
    assert_eq!(format!("{low:.4} {high:.4}"), "0.8256 0.9448");
}
