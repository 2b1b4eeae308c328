//! How things look.

pub(crate) mod evals;
pub(crate) mod live;
pub(crate) mod records;
pub(crate) mod setup;
pub(crate) mod stats;

use host_core::{Faults, Outcome, text};
use host_harness::Error;

use crate::terminal;
use host_core::text::one_line;

pub(crate) fn error(error: &Error) {
    match error {
        Error::Usage(found) | Error::Plugin(found) => faults("error", found),
        Error::Store(error) => terminal::say(format_args!("error: {}", text::with_causes(error))),
    }
}

pub(crate) fn faults(label: &str, faults: &Faults) {
    faults.0.iter().for_each(|fault| terminal::say(format_args!("{label}: {fault}")));
}

/// The start of a text, on one line.
fn glimpse(text: &str, characters: usize) -> String {
    one_line(&text::clip(text, characters))
}

fn outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Value(value) => format!("ok, {}", text::count(value.as_str().len(), "byte")),
        Outcome::NoMatch(what) => format!("nothing matched: {}", glimpse(what, 200)),
        Outcome::Error(error) => glimpse(&error.to_string(), 400),
    }
}

/// Lines whose cells stand in columns.
fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| if column + 1 < COLUMNS { width(column) } else { 0 });
    let line = |row: &[String; COLUMNS]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
