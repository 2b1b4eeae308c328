//! Tells what a model says from what it only thinks, or quotes.

const THINK_OPEN: &str = "<think>";
pub(super) const THINK_CLOSE: &str = "</think>";

pub(super) const THOUGHTS: [(&str, &str); 3] =
    [(THINK_OPEN, THINK_CLOSE), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")];

/// The reasoning, and the text without it. Inside reasoning, nothing is Markdown.
pub(super) fn split_reasoning(text: &str) -> (String, String) {
    // Where the template opened the block in the prompt, only its end is here.
    let lone_end = text
        .match_indices(THINK_CLOSE)
        .map(|(start, _)| text.split_at(start))
        .find(|(before, tag)| !is_mentioned(before, &tag[THINK_CLOSE.len()..]));
    let (mut thought, mut rest) = match lone_end.filter(|(before, _)| !before.contains(THINK_OPEN))
    {
        Some((before, tag)) => (before.to_owned(), &tag[THINK_CLOSE.len()..]),
        None => (String::new(), text),
    };
    let mut spoken = String::new();
    while let Some(start) = find_unquoted(rest, &THOUGHTS.map(|(open, _)| open)) {
        let (before, block) = rest.split_at(start);
        let Some((inside, close)) =
            THOUGHTS.iter().find_map(|(open, close)| Some((block.strip_prefix(open)?, close)))
        else {
            break;
        };
        spoken += before;
        if is_mentioned(before, inside) && inside.starts_with([' ', ',', '.']) {
            spoken += &block[..block.len() - inside.len()];
            rest = inside;
        } else {
            let (inside, after) = inside.split_once(close).unwrap_or((inside, ""));
            thought += inside;
            rest = after;
        }
    }
    (thought, spoken + rest)
}

/// Whether the tag between these stands as a word in a sentence, or as code.
fn is_mentioned(before: &str, after: &str) -> bool {
    (before.ends_with(' ') && after.starts_with([' ', ',', '.']))
        || (before.ends_with('`') && after.starts_with('`'))
}

/// Where the first of `needles` stands outside code, block quotes and quotation marks.
pub(super) fn find_unquoted(text: &str, needles: &[&str]) -> Option<usize> {
    let (mut line_start, mut fence) = (0, None::<&str>);
    for line in text.split_inclusive('\n') {
        let trimmed = line.trim_start();
        let marks = &trimmed[..trimmed.len() - trimmed.trim_start_matches(['`', '~']).len()];
        let is_indented = line_start > 0 && (line.starts_with("    ") || line.starts_with('\t'));
        match fence {
            Some(opening)
                if marks.starts_with(opening) && trimmed[marks.len()..].trim().is_empty() =>
            {
                fence = None
            }
            None if marks.len() >= 3 && !trimmed[marks.len()..].contains('`') => {
                fence = Some(marks)
            }
            None if !is_indented
                && !trimmed.starts_with('>')
                && let Some(offset) = find_in_line(line, needles) =>
            {
                return Some(line_start + offset);
            }
            Some(_) | None => {}
        }
        line_start += line.len();
    }
    None
}

fn find_in_line(line: &str, needles: &[&str]) -> Option<usize> {
    let (mut code, mut is_quoted, mut next) = (0, false, 0);
    for (offset, mark) in line.match_indices(['`', '<', '[', '"', '“', '”', '「', '」']) {
        match mark {
            _ if offset < next => {}
            "`" => {
                next = line.len() - line[offset..].trim_start_matches('`').len();
                code = if code == 0 {
                    next - offset
                } else if code == next - offset {
                    0
                } else {
                    code
                };
            }
            _ if code > 0 => {}
            "<" | "[" if is_quoted || line[..offset].ends_with('\'') => {}
            "<" | "[" if needles.iter().any(|needle| line[offset..].starts_with(needle)) => {
                return Some(offset);
            }
            "<" | "[" => {}
            _ => is_quoted ^= true,
        }
    }
    None
}
