//! A value as numbered lines, so that text and JSON are previewed, read and searched alike.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::sync::LazyLock;

use host_core::{Json, text};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::Handle;

/// A longer line counts as several, so that any part of it can be asked for.
const LONGEST_LINE: usize = 1000;

/// JSON that is longer than this is taken apart.
const LONGEST_ENTRY: usize = 400;

const PREVIEW_LINE_BYTES: usize = 140;
const PREVIEW_HEAD: usize = 4;
const PREVIEW_TAIL: usize = 3;
const PREVIEW_TROUBLES: usize = 5;

static TROUBLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i-u:\b(error|fatal|panic|exception|fail|traceback|critical)|(Error|Exception):)|错误|失败|异常").ok()
});

pub struct View {
    text: String,
    /// Where each line begins.
    starts: Vec<usize>,
    shape: String,
}

impl View {
    pub fn of(json: &Json) -> Self {
        Self::of_value(json.parse().unwrap_or_else(|_| json.as_str().into()))
    }

    /// Text stays as it is. Of JSON, each line begins with its pointer.
    pub fn of_value(value: Value) -> Self {
        let (shape, text) = match value {
            Value::String(text) => ("text".to_owned(), text),
            value => {
                let mut text = String::new();
                spread(&value, "", &mut text);
                (format!("JSON {}", text::clip(&shape(&value, 3), 240)), text)
            }
        };
        let (mut starts, mut start) = (Vec::new(), 0);
        while start < text.len() {
            starts.push(start);
            let most = &text[start..text.floor_char_boundary(start + LONGEST_LINE)];
            start += most.find('\n').map_or(most.len(), |end| end + 1);
        }
        Self { text, starts, shape }
    }

    /// Its shape, its ends, and the lines that look like errors.
    pub fn preview(&self, handle: Handle) -> String {
        let count = self.starts.len();
        let ends = (0..PREVIEW_HEAD.min(count)).chain(count.saturating_sub(PREVIEW_TAIL)..count);
        let troubles: Vec<_> = TROUBLE.iter().flat_map(|pattern| self.matches(pattern)).collect();
        let mut shown: BTreeSet<_> = troubles.iter().take(PREVIEW_TROUBLES).copied().collect();
        let others: Vec<_> =
            ends.filter(|line| shown.iter().all(|found| found.0 != *line)).collect();
        shown.extend(others.into_iter().map(|line| (line, self.starts[line])));
        let mut preview =
            format!("[{handle}: {}, {count} lines, {} bytes", self.shape, self.text.len());
        if !troubles.is_empty() {
            preview += &format!("; lines that look like errors: {}", troubles.len());
        }
        preview += ". Only these are shown; `recall` has the rest.]";
        for (line, at) in shown {
            preview.extend(["\n", &self.excerpt(line, at, PREVIEW_LINE_BYTES)]);
        }
        preview
    }

    /// Lines `from` to `to`, counted from 1, as far as they fit in `room` bytes.
    pub fn range(&self, from: usize, to: usize, room: usize) -> Option<String> {
        let (first, end) = (from.max(1) - 1, to.min(self.starts.len()));
        let start = *self.starts.get(first).filter(|_| first < end)?;
        let fitting =
            (first + 1..end).take_while(|&line| self.end_of(line) - start <= room).count();
        let last = first + fitting;
        let mut passage = self.text[start..self.end_of(last)].to_owned();
        if last + 1 < end {
            passage +=
                &format!("\n[Go on with from={}, of {} lines.]", last + 2, self.starts.len());
        }
        Some(passage)
    }

    /// The lines in `from..=to` that hold `pattern`, as text or as a regular expression, in any letter case.
    pub fn search(&self, pattern: &str, from: usize, to: usize, room: usize) -> Option<String> {
        let build = |pattern: &str| {
            RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).build()
        };
        let literal = regex::escape(pattern);
        let either = Regex::new(pattern).and_then(|_| build(&format!("{literal}|(?:{pattern})")));
        let pattern = either.or_else(|_| build(&literal)).ok()?;
        let mut matches =
            self.matches(&pattern).filter(|(line, _)| (from..=to).contains(&(line + 1)));
        let mut found = String::new();
        while let Some((line, at)) = matches.next() {
            if found.len() > room {
                let more = 1 + matches.count();
                return Some(format!(
                    "{found}[{more} more: narrow the search, or go on with from={}.]",
                    line + 1
                ));
            }
            found.extend([&self.excerpt(line, at, 2 * LONGEST_ENTRY), "\n"]);
        }
        (!found.is_empty()).then_some(found)
    }

    pub(crate) fn into_text(self) -> String {
        self.text
    }

    pub fn line_count(&self) -> usize {
        self.starts.len()
    }

    /// Each line that matches, with the place of its first match.
    fn matches(&self, pattern: &Regex) -> impl Iterator<Item = (usize, usize)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let at = pattern.find_at(&self.text, *self.starts.get(next)?)?.start();
            next = self.starts.partition_point(|&start| start <= at);
            Some((next - 1, at))
        })
    }

    fn end_of(&self, line: usize) -> usize {
        self.starts.get(line + 1).copied().unwrap_or(self.text.len())
    }

    /// The line's number and some `bytes` of it that hold `at`. They run on past a break that we made.
    fn excerpt(&self, line: usize, at: usize, bytes: usize) -> String {
        let start =
            self.text.floor_char_boundary(at.saturating_sub(bytes / 2)).max(self.starts[line]);
        let rest = &self.text[start..];
        let most = &rest[..rest.floor_char_boundary(bytes)];
        let before = if start > self.starts[line] { "…" } else { "" };
        let (shown, after) = match most.split_once('\n') {
            Some((shown, _)) => (shown, ""),
            None => (most, if most.len() < rest.len() { "…" } else { "" }),
        };
        format!("{}: {before}{}{after}", line + 1, shown.trim_end())
    }
}

fn spread(value: &Value, pointer: &str, text: &mut String) {
    let is_small = room_after(value, LONGEST_ENTRY).is_some();
    let label = if pointer.is_empty() { String::new() } else { format!("{pointer}: ") };
    match value {
        Value::Array(items) if !is_small => {
            (0..)
                .zip(items)
                .for_each(|(index, item)| spread(item, &format!("{pointer}/{index}"), text));
        }
        Value::Object(fields) if !is_small => {
            for (key, field) in fields {
                spread(field, &text::pointer(pointer, key), text);
            }
        }
        Value::String(lines) if !is_small => {
            text.extend([&label, "\n", lines.trim_end_matches('\n'), "\n"])
        }
        _ => drop(writeln!(text, "{label}{value}")),
    }
}

/// About what is left of `room` after the value. It stops early, so that nesting costs no second pass.
fn room_after(value: &Value, room: usize) -> Option<usize> {
    match value {
        Value::String(text) => room.checked_sub(text.len() + 3),
        Value::Array(items) => {
            items.iter().try_fold(room.checked_sub(3)?, |room, item| room_after(item, room))
        }
        Value::Object(fields) => {
            fields.iter().try_fold(room.checked_sub(3)?, |room, (key, field)| {
                room_after(field, room.checked_sub(key.len() + 3)?)
            })
        }
        _ => room.checked_sub(5),
    }
}

/// Such as `{rows: [1200 × {id, name}], more}`.
fn shape(value: &Value, depth: usize) -> String {
    const MOST_KEYS: usize = 20;

    match value {
        _ if depth == 0 => String::new(),
        Value::Array(items) => match items
            .first()
            .map(|first| shape(first, depth - 1))
            .filter(|inner| !inner.is_empty())
        {
            Some(inner) => format!("[{} × {inner}]", items.len()),
            None => format!("[{} items]", items.len()),
        },
        Value::Object(fields) => {
            let field = |(key, field): (&String, _)| match shape(field, depth - 1) {
                inner if inner.is_empty() => key.clone(),
                inner => format!("{key}: {inner}"),
            };
            let more = (fields.len() > MOST_KEYS).then(|| "…".to_owned());
            format!("{{{}}}", text::list(fields.iter().take(MOST_KEYS).map(field).chain(more)))
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_preview_has_the_shape_the_ends_and_the_errors() {
        let row = |id| json!({"id": id, "state": if id == 500 { "FAILED" } else { "ok" }});
        let view = View::of_value(json!({"rows": (0..1000).map(row).collect::<Vec<_>>()}));
        let preview = view.preview(Handle::Result { step: 3, call: 0 });
        assert!(
            preview.starts_with("[@result:3: JSON {rows: [1000 × {id, state}]}, 1000 lines"),
            "{preview}"
        );
        for line in [
            "\n1: /rows/0: ",
            "\n501: /rows/500: {\"id\":500,\"state\":\"FAILED\"}",
            "\n1000: /rows/999: ",
        ] {
            assert!(preview.contains(line), "{preview}");
        }
    }

    #[test]
    fn every_byte_of_one_long_line_can_be_read_and_found() {
        let text = format!("{}密码 is a+b{}", "日".repeat(332), "本".repeat(9000));
        let view = View::of_value(text.clone().into());
        let lines = (1..=view.line_count()).map(|line| view.range(line, line, 0).unwrap());
        assert_eq!(lines.collect::<String>(), text);
        for pattern in ["密码 IS a+b", "密码 is a.b"] {
            assert!(view.search(pattern, 1, usize::MAX, 1000).unwrap().contains("密码 is a+b"));
        }
        assert_eq!(view.search("(", 1, usize::MAX, 1000), None);
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_lines_of_any_text_add_up_to_it(text in "(\n|\r\n|错误|😀|a|中{333}|\\(){0,12}", pattern in "[(a中\\\\$^*|.\n]{0,3}") {
            let view = View::of_value(text.clone().into());
            let lines = (1..=view.line_count()).filter_map(|line| view.range(line, line, 0));
            prop_assert_eq!(&lines.collect::<String>(), &text);
            let preview = view.preview(Handle::Result { step: 1, call: 0 });
            prop_assert_eq!(preview.contains("look like errors"), text.contains("错误"));
            let is_there = !pattern.is_empty() && text.contains(&pattern);
            prop_assert!(view.search(&pattern, 1, usize::MAX, 100).is_some() || !is_there);
        }
    }
}
