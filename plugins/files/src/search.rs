use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use encoding_rs::Encoding;
use globset::Glob;
use grep_matcher::{LineTerminator, Matcher};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch};
use host_sdk::{Error, Found, Result, tool};
use schemars::JsonSchema;
use serde::Serialize;

use crate::pattern::Pattern;
use crate::text::{self, Checked, NOT_UTF8};
use crate::tree::{self, Entry};
use crate::{ANSWER_BYTES, WORKSPACE, locate, shown};

const MOST_MATCHES: usize = 100;
const MOST_NOTES: usize = 10;

/// A longer line is cut down to this many bytes around its match.
const SHOWN_OF_A_LINE: usize = 400;

/// A line must fit in memory to be searched.
const LONGEST_LINE: usize = 32 << 20;

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Matches {
    files: Vec<FileMatches>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<String>,
    /// What was not searched, or not whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct FileMatches {
    path: String,
    lines: Vec<Line>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Line {
    Match { line: u64, text: String },
    Context { line: u64, context: String },
}

/// Finds the lines that match a regular expression, in a file or below a folder.
#[tool(read)]
pub(crate) fn search(
    /// Start with (?i) to ignore case.
    pattern: String,
    /// Default: the whole workspace.
    path: Option<String>,
    /// Lines to show around each match.
    #[schemars(range(max = 20))]
    context: Option<usize>,
    /// Only files so named, such as *.log
    glob: Option<String>,
    offset: Option<usize>,
    encoding: Option<String>,
) -> Result<Found<Matches>> {
    let path = path.as_deref().unwrap_or(WORKSPACE);
    let root = locate(path)?;
    let context = context.unwrap_or(0);
    let mut searcher = SearcherBuilder::new();
    searcher
        .line_terminator(LineTerminator::crlf())
        .heap_limit(Some(LONGEST_LINE))
        .bom_sniffing(false);
    let mut search = Search {
        searcher: searcher.before_context(context).after_context(context).build(),
        matcher: Pattern::new(&pattern)?,
        encoding: text::encoding(encoding.as_deref())?,
        needs_utf8: !pattern.is_ascii(),
        found: Collected { offset: offset.unwrap_or(0), ..Collected::default() },
    };
    if root.metadata().map_err(|error| Error::from(error).about(path))?.is_dir() {
        search.tree(&root, glob.as_deref().filter(|glob| !glob.is_empty()))?;
    } else {
        search.file(&root, Binary::Search).map_err(|error| error.about(path))?;
    }
    Ok(search.found.finish(&pattern))
}

#[derive(PartialEq)]
enum Binary {
    Search,
    Skip,
}

struct Search {
    searcher: Searcher,
    matcher: Pattern,
    encoding: Option<&'static Encoding>,
    /// Whether text in another encoding would hide a match.
    needs_utf8: bool,
    found: Collected,
}

impl Search {
    fn tree(&mut self, root: &Path, glob: Option<&str>) -> Result<()> {
        let glob = glob.map(Glob::new).transpose().map_err(Error::invalid_input)?;
        let glob = glob.as_ref().map(Glob::compile_matcher);
        tree::walk(root, u32::MAX, &mut |entry| {
            match entry {
                Entry::File(path) => {
                    let names = [path.file_name().map(Path::new), path.strip_prefix(root).ok()];
                    if glob.as_ref().is_none_or(|glob| {
                        names.into_iter().flatten().any(|name| glob.is_match(name))
                    }) && let Err(error) = self.file(path, Binary::Skip)
                    {
                        self.found.note(path, &format!("skipped: {error}"));
                    }
                }
                Entry::Folder(_) => {}
                Entry::Skipped(path, why) => self.found.note(path, &format!("skipped: {why}")),
            }
            if self.found.matches.more.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    fn file(&mut self, path: &Path, binary: Binary) -> Result<()> {
        let mut reader = text::open(path, self.encoding)?;
        let head = text::head(&mut reader)?;
        if binary == Binary::Skip && head.contains(&0) {
            return Err(Error::failed("binary; give its path to search it"));
        }
        if let Some(oddity) = text::oddity(&head) {
            self.found.note(path, oddity);
        }
        self.found.files_searched += 1;
        let mut reader = head.as_slice().chain(reader);
        let mut checked = Checked::new(&mut reader);
        let mut sink = FileSink {
            path,
            matcher: &self.matcher,
            found: &mut self.found,
            before: Vec::new(),
            is_utf8: true,
        };
        let is_utf8 = if self.needs_utf8 {
            self.searcher.search_reader(&self.matcher, &mut checked, &mut sink)?;
            checked.is_utf8
        } else {
            self.searcher.search_reader(&self.matcher, reader, &mut sink)?;
            sink.is_utf8
        };
        if !is_utf8 {
            self.found.note(path, NOT_UTF8);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Collected {
    matches: Matches,
    offset: usize,
    /// Matches so far, with those that `offset` passes over.
    seen: usize,
    bytes: usize,
    files_searched: usize,
    notes: usize,
    has_cut_lines: bool,
}

impl Collected {
    fn note(&mut self, path: &Path, note: &str) {
        self.notes += 1;
        if self.notes <= MOST_NOTES {
            self.matches.notes.push(format!("{} {note}", shown(path)));
        }
    }

    fn push(&mut self, path: &Path, line: Line) {
        let (Line::Match { text, .. } | Line::Context { context: text, .. }) = &line;
        self.bytes += text.len() + 24;
        let path = shown(path);
        match self.matches.files.last_mut() {
            Some(file) if file.path == path => file.lines.push(line),
            Some(_) | None => {
                self.bytes += path.len();
                self.matches.files.push(FileMatches { path, lines: vec![line] });
            }
        }
    }

    fn finish(mut self, pattern: &str) -> Found<Matches> {
        if self.notes > MOST_NOTES {
            let rest = self.notes - MOST_NOTES;
            self.matches.notes.push(format!("{rest} more such files; narrow `path` to see them"));
        }
        if self.has_cut_lines {
            self.matches
                .notes
                .push("long lines are cut at …; read a line to see all of it".to_owned());
        }
        if !self.matches.files.is_empty() {
            return Found::Match(self.matches);
        }
        let summary = match (self.seen, self.files_searched) {
            (0, 1) => format!("no line matches {pattern} in the 1 file searched"),
            (0, files) => format!("no line matches {pattern} in the {files} files searched"),
            (seen, _) => format!("only {seen} lines match {pattern}"),
        };
        Found::Nothing([vec![summary], self.matches.notes].concat().join("; "))
    }
}

struct FileSink<'a> {
    path: &'a Path,
    matcher: &'a Pattern,
    found: &'a mut Collected,
    /// Context that is shown only if the match after it is.
    before: Vec<Line>,
    is_utf8: bool,
}

impl FileSink<'_> {
    fn excerpt(&mut self, line: &[u8], focus: usize) -> String {
        let line = text::without_line_end(line);
        self.is_utf8 &= str::from_utf8(line).is_ok();
        if line.len() <= SHOWN_OF_A_LINE {
            return String::from_utf8_lossy(line).into_owned();
        }
        self.found.has_cut_lines = true;
        let start = focus.saturating_sub(SHOWN_OF_A_LINE / 2).min(line.len() - SHOWN_OF_A_LINE);
        let end = start + SHOWN_OF_A_LINE;
        let ellipsis = |is_cut| if is_cut { "…" } else { "" };
        let part = String::from_utf8_lossy(&line[start..end]);
        let part = part.trim_matches(char::REPLACEMENT_CHARACTER);
        format!("{}{part}{}", ellipsis(start > 0), ellipsis(end < line.len()))
    }
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, matched: &SinkMatch<'_>) -> io::Result<bool> {
        let line = matched.line_number().unwrap_or_default();
        let before = std::mem::take(&mut self.before);
        let Collected { seen, offset, bytes, .. } = *self.found;
        if seen.saturating_sub(offset) == MOST_MATCHES || bytes > ANSWER_BYTES {
            self.found.matches.more = Some(format!(
                "more matches follow, from {} line {line}: narrow the search, or repeat with offset={seen}",
                shown(self.path)
            ));
            return Ok(false);
        }
        self.found.seen += 1;
        if seen >= offset {
            let found = self.matcher.find(matched.bytes()).map_err(io::Error::other)?;
            let text = self.excerpt(matched.bytes(), found.map_or(0, |found| found.start()));
            for line in before.into_iter().chain([Line::Match { line, text }]) {
                self.found.push(self.path, line);
            }
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        if self.found.seen >= self.found.offset {
            let line = context.line_number().unwrap_or_default();
            let line = Line::Context { line, context: self.excerpt(context.bytes(), 0) };
            match context.kind() {
                SinkContextKind::Before => self.before.push(line),
                _ if self.found.seen > self.found.offset => self.found.push(self.path, line),
                _ => {}
            }
        }
        Ok(true)
    }
}
