//! The tools that change a file. Each replaces it whole, or leaves it as it was.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use host_sdk::{Error, Result, tool};
use memchr::memmem::Finder;

use crate::text::{self, CHUNK, Checked};
use crate::{locate, shown};

/// Creates a file, or replaces all of it.
#[tool(idempotent)]
pub(crate) fn write(path: String, content: String) -> Result<String> {
    let file = locate(&path)?;
    let write = || {
        file.parent().filter(|folder| !folder.is_dir()).map(fs::create_dir_all).transpose()?;
        host_sdk::fs::replace(&file, |draft| Ok(draft.write_all(content.as_bytes())?))
    };
    write().map_err(|error| error.about(&path))?;
    Ok(format!("wrote {} bytes to {}", content.len(), shown(&file)))
}

/// Replaces one exact passage of a file.
#[tool(once)]
pub(crate) fn edit(
    path: String,
    /// Must occur exactly once.
    #[schemars(length(min = 1))]
    old: String,
    new: String,
    encoding: Option<String>,
) -> Result<String> {
    let (file, encoding) = (locate(&path)?, text::encoding(encoding.as_deref())?);
    replace_passage(&file, &old, &new, encoding).map_err(|error| error.about(&path))?;
    Ok(format!("edited {}", shown(&file)))
}

fn replace_passage(
    path: &Path,
    old: &str,
    new: &str,
    given: Option<&'static Encoding>,
) -> Result<()> {
    let decoded_head = text::head(&mut text::open(path, given)?)?;
    let mut file = File::open(path)?;
    let marked = Encoding::for_bom(&text::head(&mut file)?).map(|(encoding, _)| encoding);
    let encoding = marked.or(given).unwrap_or(UTF_8);
    if encoding == UTF_8 && !(old.is_ascii() && new.is_ascii()) && !is_utf8(&mut file)? {
        return Err(Error::invalid_input("is not all UTF-8; give its `encoding`, such as gbk"));
    }
    // Reading shows every line end as a line feed, so the passage may lack the file's own.
    let first_line = decoded_head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let line_ends = if first_line.ends_with(b"\r\n") { ["\r\n", "\n"] } else { ["\n", "\r\n"] };
    for line_end in line_ends {
        let on_disk =
            |text: &str| encode(&text.replace("\r\n", "\n").replace('\n', line_end), encoding);
        let (old, new) = (on_disk(old)?, on_disk(new)?);
        let alignment = if [UTF_16LE, UTF_16BE].contains(&encoding) { 2 } else { 1 };
        match first_two(&mut file, &old, alignment)?[..] {
            [] => {}
            [start] => return splice(path, file, start, old.len() as u64, &new),
            _ => {
                return Err(Error::invalid_input(
                    "`old` occurs more than once; include more of the lines around it",
                ));
            }
        }
    }
    Err(Error::not_found("`old` does not occur in it; read the file, and copy the passage exactly"))
}

fn is_utf8(file: &mut File) -> io::Result<bool> {
    file.rewind()?;
    let mut checked = Checked::new(BufReader::with_capacity(CHUNK, file));
    io::copy(&mut checked, &mut io::sink())?;
    Ok(checked.is_utf8)
}

fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>> {
    // encoding_rs decodes UTF-16 but does not encode it.
    if [UTF_16LE, UTF_16BE].contains(&encoding) {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes).collect());
    }
    match encoding.encode(text) {
        (bytes, _, false) => Ok(bytes.into_owned()),
        (_, _, true) => {
            Err(Error::invalid_input(format_args!("{} cannot hold that text", encoding.name())))
        }
    }
}

/// Where `needle` first and second starts, overlapping or not.
fn first_two(file: &mut File, needle: &[u8], alignment: u64) -> io::Result<Vec<u64>> {
    file.rewind()?;
    let finder = Finder::new(needle);
    let (mut window, mut window_start, mut found) = (Vec::new(), 0, Vec::new());
    while found.len() < 2 && file.take(CHUNK.max(needle.len()) as u64).read_to_end(&mut window)? > 0
    {
        let mut from = 0;
        while let (0 | 1, Some(index)) = (found.len(), finder.find(&window[from..])) {
            let start = window_start + (from + index) as u64;
            found.extend(Some(start).filter(|start| start % alignment == 0));
            from += index + 1;
        }
        let searched = (window.len() + 1).saturating_sub(needle.len());
        window.drain(..searched);
        window_start += searched as u64;
    }
    Ok(found)
}

fn splice(path: &Path, mut file: File, start: u64, length: u64, new: &[u8]) -> Result<()> {
    file.rewind()?;
    let mut original = BufReader::with_capacity(CHUNK, file);
    host_sdk::fs::replace(path, |draft| {
        io::copy(&mut original.by_ref().take(start), draft)?;
        draft.write_all(new)?;
        original.seek(io::SeekFrom::Start(start + length))?;
        io::copy(&mut original, draft)?;
        Ok(())
    })
}
