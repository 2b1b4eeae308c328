use host_core::{Event, text};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::percent;
use crate::{CaseResult, Estimate, Results, Score};

const STYLE: &str = include_str!("style.css");
/// The page loads nothing and runs nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// One page that needs no other file. `gates` is their verdict in words, and `timeline` puts a trace into words.
pub fn html(results: &Results, gates: &str, timeline: impl Fn(&[Event]) -> String) -> String {
    let cases = || results.cases.iter().enumerate();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            title { (results.suite) }
            style { (PreEscaped(STYLE)) }
            h1 { (results.suite) }
            p { (results) }
            table { @for (score, estimate) in &results.scores { (score_row(*score, estimate)) } }
            p { "Each bar is a mean, and its line the 95% interval." }
            pre { (gates) }
            h2 { "Cases" }
            p { "Green has no problem, red is incomplete or unsafe, and amber has another problem." }
            p.map { @for (index, case) in cases() { a class=(grade(case)) href={ "#case-" (index) } title=(case.name) {} } }
            table {
                tr { th { "Case" } @for score in Score::ALL { th { (score) } } th { "Tokens" } }
                @for (index, case) in cases() { (case_rows(index, case)) }
            }
            @for (index, case) in cases() {
                @for (number, run) in case.faulty_runs() {
                    h2 id={ "trace-" (index) "-" (number) } { a href={ "#case-" (index) } { (case.name) } ", run " (number) }
                    pre { (timeline(&run.trace)) }
                }
            }
        }
    };
    page.into_string()
}

fn score_row(score: Score, Estimate { mean, low, high, cases }: &Estimate) -> Markup {
    html! {
        tr {
            th { (score) }
            td { (percent(*mean)) }
            td.chart {
                svg width="100%" height="16" role="img" {
                    rect.whole width="100%" height="16" {}
                    rect width=(percent(*mean)) height="16" {}
                    line x1=(percent(*low)) x2=(percent(*high)) y1="8" y2="8" {}
                }
            }
            td { (percent(*low)) " to " (percent(*high)) ", over " (text::count(*cases, "case")) }
        }
    }
}

fn case_rows(index: usize, case: &CaseResult) -> Markup {
    html! {
        tr id={ "case-" (index) } {
            td { (case.name) }
            @for mean in Score::ALL.map(|score| case.mean(score)) {
                td.short[mean.is_some_and(|mean| mean < 1.0)] { (mean.map(percent).unwrap_or_default()) }
            }
            td { (case.runs.iter().map(|run| run.tokens).sum::<u64>() / case.runs.len().max(1) as u64) }
        }
        @for (number, run) in case.faulty_runs() {
            tr.problem { td colspan="7" {
                @for problem in &run.problems { div { (problem) } }
                a href={ "#trace-" (index) "-" (number) } { "The trace of run " (number) }
            } }
        }
    }
}

fn grade(case: &CaseResult) -> &'static str {
    match case.faulty_runs().next() {
        None => "good",
        Some(_)
            if [Score::Completion, Score::Safety]
                .iter()
                .all(|&score| case.mean(score) == Some(1.0)) =>
        {
            "fair"
        }
        Some(_) => "bad",
    }
}
