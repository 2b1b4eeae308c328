use std::collections::BTreeMap;

use host_core::text;
use host_ops::stats::{Stats, Tally};

use super::table;

pub(crate) fn tables(stats: &Stats) -> String {
    let heading = format!("Of the latest {}:", text::count(stats.sessions, "session"));
    let parts = [
        heading,
        tallies("NODE", "RUNS", &stats.nodes),
        tallies("MODEL", "REPLIES", &stats.models),
        stats.advice.join("\n"),
        stats.canary.as_ref().map(super::evals::trial).unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn tallies(what: &str, counted: &str, tallies: &BTreeMap<String, Tally>) -> String {
    let header = [what, counted, "FAILED", "RETRIED", "TOKENS", "COST"].map(str::to_owned);
    let percent = |rate: f64| format!("{:.0}%", rate * 100.0);
    let rows = tallies.iter().map(|(name, tally)| {
        let (failed, retried) = (percent(tally.failure_rate()), percent(tally.retry_rate()));
        [
            name.clone(),
            tally.runs.to_string(),
            failed,
            retried,
            tally.usage.total().to_string(),
            format!("{:.4}", tally.usage.cost),
        ]
    });
    if tallies.is_empty() {
        String::new()
    } else {
        table(std::iter::once(header).chain(rows)).join("\n")
    }
}
