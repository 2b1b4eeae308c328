use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use host_sdk::{Error, Found, Result, tool};
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::{self, CHUNK, NOT_UTF8};
use crate::{ANSWER_BYTES, locate};

const MOST_LINES: u64 = 500;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Passage {
    start_line: u64,
    end_line: u64,
    /// Lines end in a line feed, whatever they end in on disk.
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

/// Reads a range of lines from a text file.
#[tool(read)]
pub(crate) fn read(
    path: String,
    /// From 1. Negative counts from the end.
    start_line: Option<i64>,
    end_line: Option<u64>,
    /// Bytes of the first line to skip.
    offset: Option<u64>,
    encoding: Option<String>,
) -> Result<Found<Passage>> {
    let (file, encoding) = (locate(&path)?, text::encoding(encoding.as_deref())?);
    let range =
        Range { start_line: start_line.unwrap_or(1), end_line, offset: offset.unwrap_or(0) };
    read_range(&file, encoding, range).map_err(|error| error.about(path))
}

struct Range {
    start_line: i64,
    end_line: Option<u64>,
    offset: u64,
}

fn read_range(
    file: &Path,
    encoding: Option<&'static Encoding>,
    range: Range,
) -> Result<Found<Passage>> {
    let (start_line, tail) = match u64::try_from(range.start_line) {
        Ok(line) => (line.max(1), None),
        Err(_) => {
            let tail = Tail::of(&mut text::open(file, encoding)?)?;
            let lines = tail.lines_before + skip_lines(&mut &tail.bytes[..], u64::MAX)?;
            let line = lines.saturating_sub(range.start_line.unsigned_abs()) + 1;
            // Its first line may have begun before it.
            (line, (line > tail.lines_before + 1).then_some(tail))
        }
    };
    if range.end_line.is_some_and(|end_line| end_line < start_line) {
        return Err(Error::invalid_input(format_args!("end_line is before line {start_line}")));
    }
    let (mut reader, passed): (Box<dyn BufRead>, _) = match tail {
        Some(Tail { bytes, lines_before }) => (Box::new(io::Cursor::new(bytes)), lines_before),
        None => (Box::new(BufReader::with_capacity(CHUNK, text::open(file, encoding)?)), 0),
    };
    let skipped = passed + skip_lines(&mut reader, start_line - 1 - passed)?;
    if reader.fill_buf()?.is_empty() {
        return Ok(Found::Nothing(format!("the file has {skipped} lines")));
    }
    skip_within_line(&mut reader, range.offset)?;

    let last_line = range.end_line.unwrap_or(u64::MAX).min(start_line + MOST_LINES - 1);
    let (mut bytes, mut end_line, mut more) = (Vec::new(), start_line - 1, None);
    while more.is_none() && !reader.fill_buf()?.is_empty() && Some(end_line) != range.end_line {
        let mut line = Vec::new();
        let room = ANSWER_BYTES.saturating_sub(bytes.len());
        reader.by_ref().take(room as u64).read_until(b'\n', &mut line)?;
        let is_whole = line.ends_with(b"\n") || reader.fill_buf()?.is_empty();
        if end_line == last_line || (!is_whole && !bytes.is_empty()) {
            more = Some(format!("the file goes on: repeat with start_line={}", end_line + 1));
            break;
        }
        end_line += 1;
        if !is_whole {
            line.truncate(without_cut_character(&line));
            let offset = range.offset + line.len() as u64;
            more = Some(format!(
                "this line goes on: repeat with start_line={end_line}, offset={offset}"
            ));
        }
        match line.ends_with(b"\n") {
            true => bytes.extend([text::without_line_end(&line), b"\n"].concat()),
            false => bytes.extend(line),
        }
    }
    let note = text::oddity(&bytes)
        .or_else(|| str::from_utf8(&bytes).is_err().then_some(NOT_UTF8))
        .map(|note| format!("the file {note}"));
    let text = String::from_utf8_lossy(&bytes).into_owned();
    Ok(Found::Match(Passage { start_line, end_line, text, more, note }))
}

/// The end of a file, kept while its lines are counted, so that reading that end takes one pass.
struct Tail {
    bytes: Vec<u8>,
    lines_before: u64,
}

impl Tail {
    fn of(reader: &mut impl Read) -> io::Result<Self> {
        let (mut earlier, mut latest, mut lines_before) = (Vec::new(), Vec::new(), 0);
        while reader.take(2 * CHUNK as u64).read_to_end(&mut latest)? == 2 * CHUNK {
            lines_before += memchr::memchr_iter(b'\n', &earlier).count() as u64;
            std::mem::swap(&mut earlier, &mut latest);
            latest.clear();
        }
        Ok(Self { bytes: [earlier, latest].concat(), lines_before })
    }
}

/// Skips up to `count` lines, and says how many there were.
fn skip_lines(reader: &mut impl BufRead, count: u64) -> io::Result<u64> {
    let (mut skipped, mut is_mid_line) = (0, false);
    while skipped < count {
        let chunk = reader.fill_buf()?;
        let lines = memchr::memchr_iter(b'\n', chunk).count() as u64;
        if chunk.is_empty() {
            return Ok(skipped + u64::from(is_mid_line));
        } else if skipped + lines < count {
            is_mid_line = !chunk.ends_with(b"\n");
            skipped += lines;
            let length = chunk.len();
            reader.consume(length);
        } else {
            for _ in skipped..count {
                reader.skip_until(b'\n')?;
            }
            skipped = count;
        }
    }
    Ok(skipped)
}

fn skip_within_line(reader: &mut impl BufRead, bytes: u64) -> Result<()> {
    let mut part = reader.take(bytes);
    if skip_lines(&mut part, 1)? > 0 && part.limit() > 0 {
        return Err(Error::invalid_input("offset is past the end of the line"));
    }
    Ok(())
}

fn without_cut_character(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    bytes.len() - tail
}
