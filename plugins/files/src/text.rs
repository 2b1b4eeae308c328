//! Turns a file's bytes into text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use host_sdk::{Error, Result};

/// The host reads no more than this at once.
pub(crate) const CHUNK: usize = 64 << 10;

pub(crate) const NOT_UTF8: &str =
    "is not all UTF-8; give its `encoding`, such as gbk, to read the lines that are not";

pub(crate) fn encoding(label: Option<&str>) -> Result<Option<&'static Encoding>> {
    let find = |label: &str| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::invalid_input(format_args!(
                "unknown encoding {label}; try gbk, shift_jis or latin1"
            ))
        })
    };
    Ok(label
        .filter(|label| !label.is_empty())
        .map(find)
        .transpose()?
        .filter(|&encoding| encoding != UTF_8))
}

/// The file as UTF-8. A byte-order mark decides over `encoding`; with neither, bytes pass as they are.
pub(crate) fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<impl Read + use<>> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(Error::invalid_input("is a folder; list it instead"));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(decoder
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file))
}

/// The start of a file, which is all that is looked at to tell what kind it is.
pub(crate) fn head(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    const LENGTH: usize = 4096;

    let mut head = Vec::with_capacity(LENGTH);
    reader.take(LENGTH as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// What keeps these bytes from being lines of text.
pub(crate) fn oddity(bytes: &[u8]) -> Option<&'static str> {
    if bytes.contains(&0) {
        return Some("holds NUL bytes: it is binary, or needs `encoding` utf-16le");
    }
    let is_one_line = !bytes.contains(&b'\n') && without_line_end(bytes).contains(&b'\r');
    is_one_line.then_some("ends its lines in CR alone, so they count as one")
}

pub(crate) fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Notices bytes that are not UTF-8 as they go by.
pub(crate) struct Checked<R> {
    reader: R,
    /// The start of a character that the last read cut.
    unfinished: Vec<u8>,
    pub(crate) is_utf8: bool,
}

impl<R> Checked<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self { reader, unfinished: Vec::new(), is_utf8: true }
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        if self.is_utf8 {
            self.unfinished.extend_from_slice(&buffer[..length]);
            match str::from_utf8(&self.unfinished) {
                Ok(_) => self.unfinished.clear(),
                Err(error) => {
                    self.is_utf8 = error.error_len().is_none() && length > 0;
                    self.unfinished.drain(..error.valid_up_to());
                }
            }
        }
        Ok(length)
    }
}
