//! Picks, from a long output, the lines that a person would look at.

use std::collections::BTreeSet;

const WHOLE_LINES: usize = 40;
const LAST_LINES: usize = 10;
const MOST_LINES: usize = 120;
const LONGEST_LINE: usize = 400;

/// A message usually follows the line that announces it.
const LINES_BEFORE: usize = 1;
const LINES_AFTER: usize = 5;

const FAILURE_WORDS: [&str; 13] = [
    "error",
    "fail",
    "panic",
    "fatal",
    "exception",
    "traceback",
    "assert",
    "not ok",
    "undefined",
    "denied",
    "✗",
    "错误",
    "失败",
];

/// How test runners end the line of a test that passed, whatever its name.
const PASSED_ENDINGS: [&str; 3] = [" ok", " passed", " pass"];

pub(crate) fn of(output: &str, status: i32) -> String {
    let lines: Vec<_> = output.lines().map(visible).collect();
    let mut kept: BTreeSet<_> = (lines.len().saturating_sub(if lines.len() <= WHOLE_LINES {
        WHOLE_LINES
    } else {
        LAST_LINES
    })..lines.len())
        .collect();
    // The first failure is usually the cause of the rest.
    for (index, _) in
        lines.iter().enumerate().filter(|(_, line)| status != 0 && shows_failure(line))
    {
        if kept.len() >= MOST_LINES {
            break;
        }
        kept.extend(index.saturating_sub(LINES_BEFORE)..lines.len().min(index + 1 + LINES_AFTER));
    }
    let (mut excerpt, mut next) = (String::new(), 0);
    for index in kept {
        if index > next {
            excerpt += &format!("[{} lines left out]\n", index - next);
        }
        let (line, end) = (&lines[index], lines[index].floor_char_boundary(LONGEST_LINE));
        excerpt.extend([&line[..end], if end < line.len() { "…\n" } else { "\n" }]);
        next = index + 1;
    }
    excerpt
}

fn shows_failure(line: &str) -> bool {
    let line = line.to_lowercase();
    let has_passed = line.starts_with("ok ")
        || line.contains(" passed [")
        || PASSED_ENDINGS.iter().any(|ending| line.ends_with(ending));
    FAILURE_WORDS.iter().any(|word| line.contains(word)) && (!has_passed || line.contains("failed"))
}

/// A line as a terminal would leave it: without colours, and without what a progress bar overwrote.
fn visible(line: &str) -> String {
    let mut pieces =
        line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default().split("\u{1b}[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| {
        piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, text)| text)
    });
    std::iter::once(first).chain(rest).collect()
}
