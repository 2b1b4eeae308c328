//! Cuts text into passages, and passages into the terms that they are found by.

use host_core::Passage;

use crate::extract::Part;

/// In bytes. It fits the 256 tokens that small embedding models read.
const LONGEST: usize = 800;

/// A passage of this many bytes ends at the next blank line.
const ENOUGH: usize = 300;

pub(crate) fn cut(part: &Part) -> Vec<Passage> {
    let (mut passages, mut text, mut range) = (Vec::new(), String::new(), (0, 0));
    let mut close = |text: &mut String, (first, last)| {
        let place = if first == last {
            format!("{}{first}", part.label)
        } else {
            format!("{}{first}-{last}", part.label)
        };
        let text = std::mem::take(text).trim().to_owned();
        passages.extend((!text.is_empty()).then(|| Passage {
            place,
            terms: terms(&text).join(" "),
            text,
            vector: Vec::new(),
        }));
    };
    for (number, line) in (1..).zip(&part.lines) {
        let is_heading = line.starts_with('#') && text.lines().any(|line| !line.starts_with('#'));
        if is_heading || (line.trim().is_empty() && text.len() >= ENOUGH) {
            close(&mut text, range);
        }
        for piece in pieces(line.trim_end()) {
            if text.len() + piece.len() > LONGEST {
                close(&mut text, range);
            }
            range = (if text.is_empty() { number } else { range.0 }, number);
            text.extend([piece, "\n"]);
        }
    }
    close(&mut text, range);
    passages
}

/// A line in pieces that each fit a passage, broken after a space or a mark where there is one.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = &line[..line.floor_char_boundary(LONGEST)];
        let to_break = most.trim_end_matches(char::is_alphanumeric).len();
        let piece;
        (piece, line) = line.split_at(if most.len() < line.len() && to_break > 0 {
            to_break
        } else {
            most.len()
        });
        (!piece.is_empty()).then_some(piece)
    })
}

/// Words, and of scripts that have no spaces, each pair of characters and the last one.
pub(crate) fn terms(text: &str) -> Vec<String> {
    let characters: Vec<_> = text.chars().collect();
    let mut terms = Vec::new();
    for run in characters.chunk_by(|a, b| {
        a.is_alphanumeric() == b.is_alphanumeric() && has_no_spaces(*a) == has_no_spaces(*b)
    }) {
        match run[0] {
            first if !first.is_alphanumeric() => {}
            first if has_no_spaces(first) => {
                terms.extend(run.windows(2).chain([&run[run.len() - 1..]]).map(String::from_iter))
            }
            _ => terms.push(String::from_iter(run)),
        }
    }
    terms
}

/// The terms of a query. A run's last character adds nothing to the pair that ends in it.
pub(crate) fn wanted(query: &str) -> Vec<String> {
    let mut wanted = terms(query);
    wanted.dedup_by(|last, pair| {
        last.chars().count() == 1 && last.starts_with(has_no_spaces) && pair.ends_with(&*last)
    });
    wanted.sort();
    wanted.dedup();
    wanted
}

/// Thai, Japanese, Chinese and Korean.
fn has_no_spaces(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chinese_is_found_by_pairs() {
        assert_eq!(terms("VPN申请退款, 3天"), ["VPN", "申请", "请退", "退款", "款", "3", "天"]);
        assert_eq!(wanted("退款 款"), ["退款"]);
    }

    #[test]
    fn passages_lose_nothing_and_name_their_lines() {
        let lines = ["# One", "", "first", "# Two", &"长".repeat(600), "", "last"]
            .map(str::to_owned)
            .to_vec();
        let passages = cut(&Part { label: String::new(), lines: lines.clone() });
        assert_eq!(
            passages.iter().map(|passage| &passage.place).collect::<Vec<_>>(),
            ["1-3", "4", "5", "5", "5-7"]
        );
        assert_eq!(
            passages.iter().map(|passage| passage.text.replace('\n', "")).collect::<String>(),
            lines.concat()
        );
    }
}
