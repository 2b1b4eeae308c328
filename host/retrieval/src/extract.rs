//! A document's text, as lines that can be cited.

use std::io::{Cursor, Read};
use std::path::Path;

use host_core::{Size, Source, disk};
use html5gum::{DefaultEmitter, Token, Tokenizer};
use quick_xml::events::Event;

pub(crate) const LARGEST_FILE: Size = Size::mebibytes(64);

const INLINE_TAGS: [&str; 14] = [
    "a", "abbr", "b", "code", "em", "font", "i", "kbd", "mark", "small", "span", "strong", "sub",
    "sup",
];

/// A run of numbered lines: all of most documents, and one page of a PDF.
pub(crate) struct Part {
    /// Stands before the numbers in a citation.
    pub(crate) label: String,
    pub(crate) lines: Vec<String>,
}

impl Part {
    fn new(label: &str, text: &str) -> Self {
        Self { label: label.to_owned(), lines: text.lines().map(str::to_owned).collect() }
    }
}

/// The error reads on from the file's name.
pub(crate) fn parts(path: &Path) -> Result<Vec<Part>, String> {
    let bytes = || disk::read("the document", path, LARGEST_FILE).map_err(|fault| fault.message);
    let text = || Source::decode(path, &bytes()?).map_err(|_| "it is not UTF-8".to_owned());
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "txt" | "text" | "md" | "markdown" | "mdx" | "rst" | "adoc" | "csv" | "tsv" | "log"
        | "" => match text()?.text() {
            text if text.contains('\0') => Err("it is not text".to_owned()),
            text => Ok(vec![Part::new("", text)]),
        },
        "html" | "htm" | "xhtml" => Ok(vec![html(text()?.text())]),
        "docx" => word(&bytes()?)
            .map_err(|error| format!("it is not a Word file that can be read: {error}")),
        "pdf" => {
            pdf(&bytes()?).map_err(|error| format!("it is not a PDF that can be read: {error}"))
        }
        _ => Err("it is not text, Markdown, HTML, Word (.docx) or PDF".to_owned()),
    }
}

/// Each piece of text keeps the number of its line in the file.
fn html(source: &str) -> Part {
    let mut emitter = DefaultEmitter::<usize>::new_with_span();
    emitter.naively_switch_states(true);
    let starts: Vec<_> = source.match_indices('\n').map(|(end, _)| end + 1).collect();
    let (mut lines, mut is_code, mut line) = (vec![String::new(); starts.len() + 1], false, 0);
    for token in Tokenizer::new_with_emitter(source, emitter).flatten() {
        let (name, is_opening) = match token {
            Token::StartTag(tag) => (tag.name, true),
            Token::EndTag(tag) => (tag.name, false),
            Token::String(text) if !is_code => {
                let first = starts.partition_point(|&start| start <= text.span.start);
                for (number, piece) in
                    (first..).zip(String::from_utf8_lossy(&text.value).split('\n'))
                {
                    line = number.min(starts.len());
                    lines[line] += piece;
                }
                continue;
            }
            _ => continue,
        };
        let name = String::from_utf8_lossy(&name);
        is_code = is_opening && ["script", "style"].contains(&&*name);
        if !INLINE_TAGS.contains(&&*name) && !lines[line].ends_with(' ') {
            lines[line].push(' ');
        }
    }
    Part { label: String::new(), lines: lines.iter().map(|line| line.trim().to_owned()).collect() }
}

fn word(bytes: &[u8]) -> Result<Vec<Part>, Box<dyn std::error::Error>> {
    let (mut archive, mut xml) = (zip::ZipArchive::new(Cursor::new(bytes))?, String::new());
    if archive.by_name("word/document.xml")?.take(LARGEST_FILE.0 as u64).read_to_string(&mut xml)?
        == LARGEST_FILE.0
    {
        return Err(format!("its text is over {LARGEST_FILE}").into());
    }
    let (mut reader, mut text, mut is_text) =
        (quick_xml::Reader::from_str(&xml), String::new(), false);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => is_text = tag.local_name().as_ref() == "t",
            Event::End(tag) => {
                is_text = false;
                text.extend((tag.local_name().as_ref() == "p").then_some('\n'));
            }
            Event::Empty(tag) => match tag.local_name().as_ref() {
                "p" => text.push('\n'),
                "br" | "tab" => text.push(' '),
                _ => {}
            },
            Event::Text(piece) if is_text => text += &piece.xml10_content(),
            Event::GeneralRef(entity) if is_text => {
                text += &quick_xml::escape::unescape(&format!("&{};", entity.xml10_content()))?
            }
            Event::Eof => return Ok(vec![Part::new("paragraphs ", &text)]),
            _ => {}
        }
    }
}

/// The library's own function for all pages stops in silence at one that it cannot read.
fn pdf(bytes: &[u8]) -> Result<Vec<Part>, pdf_extract::OutputError> {
    let document = pdf_extract::Document::load_mem(bytes)?;
    let page = |number| {
        let mut text = String::new();
        pdf_extract::output_doc_page(
            &document,
            &mut pdf_extract::PlainTextOutput::new(&mut text),
            number,
        )?;
        let lines = text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned);
        Ok(Part { label: format!("page {number}, lines "), lines: lines.collect() })
    };
    document.get_pages().into_keys().map(page).collect()
}
