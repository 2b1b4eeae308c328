//! Replays, scores and releases.

use host_core::{HOST, text};
use host_evals::replay::Replayed;
use host_evals::report::percent;
use host_evals::{Change, Comparison, Estimate, Results};
use host_harness::{Rollout, Trial};
use host_ops::release::{Difference, Gates, Listed};

use super::records::local_time;
use super::{glimpse, table};
use host_core::text::one_line;

/// Of failures and of changed cases. The other reports have them all.
const MOST_LISTED: usize = 20;

pub(crate) fn replays(replays: &[Replayed]) -> String {
    let departed = replays.iter().filter_map(|Replayed { session, departure }| {
        let departure = departure.as_ref()?;
        let place = if departure.path.is_root() {
            "the start or the end of a run"
        } else {
            departure.path.as_str()
        };
        let diff: Vec<_> =
            departure.diff.lines().take(200).map(|line| text::clip(line, 500)).collect();
        Some(format!("Session {session} departs at {place}:\n{}\n", diff.join("\n")))
    });
    let departed: Vec<_> = departed.collect();
    let summary = format!(
        "{} of {} replayed the same.",
        replays.len() - departed.len(),
        text::count(replays.len(), "session")
    );
    [departed, vec![summary]].concat().join("\n")
}

pub(crate) fn results(results: &Results) -> String {
    let faulty = results.cases.iter().filter_map(|case| {
        let (_, first) = case.faulty_runs().next()?;
        let problems: String = first
            .problems
            .iter()
            .take(3)
            .map(|problem| format!("\n    {}", glimpse(&problem.to_string(), 240)))
            .collect();
        Some(format!(
            "{} ({} of {}){problems}",
            one_line(&case.name),
            case.faulty_runs().count(),
            text::count(case.runs.len(), "run")
        ))
    });
    let scores = results.scores.iter().map(|(score, Estimate { mean, low, high, cases })| {
        [
            format!("  {score}"),
            format!("{:>6}", percent(*mean)),
            format!(
                "{} to {}, over {}",
                percent(*low),
                percent(*high),
                text::count(*cases, "case")
            ),
        ]
    });
    [shortened(faulty.collect()), vec![format!("{}: {results}", results.suite)], table(scores)]
        .concat()
        .join("\n")
}

pub(crate) fn gates(gates: &Gates) -> String {
    let first = if gates.shortfalls.is_empty() {
        "The first gate is passed.".to_owned()
    } else {
        format!("The first gate stops it: {}.", gates.shortfalls.join("; "))
    };
    let Some(live) = gates.live.as_ref().filter(|_| !gates.comparisons.is_empty()) else {
        return first;
    };
    let drops: Vec<_> = gates.drops().map(|drop| one_line(&drop)).collect();
    let second = if drops.is_empty() {
        "The second gate is passed.".to_owned()
    } else {
        format!("The second gate stops it: {}.", drops.join("; "))
    };
    format!(
        "Against {live}, which is live:\n{}\n{first}\n{second}",
        comparisons(&gates.comparisons)
    )
}

fn comparisons(comparisons: &[Comparison]) -> String {
    let points = |share: &f64| format!("{:+.1}", share * 100.0);
    let lines = comparisons.iter().flat_map(|comparison| {
        let scores = comparison.scores.iter().map(|(score, Estimate { mean, low, high, .. })| {
            [
                format!("  {}, {score}", comparison.suite),
                format!("{:>6} points", points(mean)),
                format!("{} to {}", points(low), points(high)),
            ]
        });
        let mut changes: Vec<_> = comparison.cases.iter().collect();
        changes.sort_by(|a, b| (a.after - a.before).total_cmp(&(b.after - b.before)));
        let change = |Change { case, score, before, after }: &Change| {
            format!("    {}: {score} {} → {}", one_line(case), percent(*before), percent(*after))
        };
        [table(scores), shortened(changes.into_iter().map(change).collect())].concat()
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    let more = lines.drain(lines.len().min(MOST_LISTED)..).count();
    lines.extend((more > 0).then(|| format!("… and {more} more, which --json lists")));
    lines
}

pub(crate) fn difference(Difference { from, to, content, scores }: &Difference) -> String {
    let content = if content.is_empty() {
        format!("{from} and {to} are the same.\n")
    } else {
        content.clone()
    };
    format!("{content}{}", comparisons(scores)).trim_end().to_owned()
}

pub(crate) fn releases(releases: &[Listed]) -> String {
    let header = ["RELEASE", "CREATED", "BY", "COMPLETION", "STANDING"].map(str::to_owned);
    let rows = releases.iter().map(|Listed { name, created, by, standing, note, completion }| {
        let standing: Vec<_> = [standing]
            .into_iter()
            .chain(note)
            .filter(|part| !part.is_empty())
            .map(|part| one_line(part))
            .collect();
        [
            name.to_string(),
            local_time(*created),
            by.to_string(),
            completion.map(percent).unwrap_or_default(),
            standing.join("; "),
        ]
    });
    table(std::iter::once(header).chain(rows)).join("\n")
}

pub(crate) fn rollout(rollout: &Rollout) -> String {
    let canary = rollout.canary.iter().map(|canary| {
        format!("\n{0} is the canary, for {canary}. `{HOST} stats` compares them, and `{HOST} release promote {0} --all` ends the trial.", canary.release)
    });
    format!("{} is live.{}", text::list(rollout.live()), canary.collect::<String>())
}

pub(super) fn trial(Trial { canary, live, of_canary, of_live }: &Trial) -> String {
    table([
        [format!("canary {}, for {canary}:", canary.release), of_canary.to_string()],
        [format!("live {live}:"), of_live.to_string()],
    ])
    .join("\n")
}
