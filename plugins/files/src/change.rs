//! The tools that change a file. Each replaces it whole, or leaves it as it was.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;

use crate::passage::{self, LineEnd};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use host_sdk::{Error, Result, tool};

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
    let on_disk = |text: &str, line_end| {
        encode(&text.replace("\r\n", "\n").replace('\n', line_end), encoding)
    };
    let line_end = LineEnd { cr: encode("\r", encoding)?, lf: encode("\n", encoding)? };
    match &passage::first_two(&mut file, &on_disk(old, "\n")?, encoding, &line_end)?[..] {
        [] => Err(Error::not_found(format_args!(
            "`old` does not occur in it; {}",
            text::oddity(&decoded_head)
                .map_or("read the file, and copy the passage exactly".into(), |oddity| format!(
                    "it {oddity}"
                ))
        ))),
        [passage] => {
            // A passage within one line takes its line ends from the file's first.
            let first_line = decoded_head.split_inclusive(|&byte| byte == b'\n').next();
            let is_crlf = match old.contains('\n') {
                true => passage.has_cr,
                false => first_line.is_some_and(|line| line.ends_with(b"\r\n")),
            };
            splice(path, file, &passage.bytes, &on_disk(new, if is_crlf { "\r\n" } else { "\n" })?)
        }
        _ => Err(Error::invalid_input(
            "`old` occurs more than once; include more of the lines around it",
        )),
    }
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

fn splice(path: &Path, mut file: File, old: &Range<u64>, new: &[u8]) -> Result<()> {
    file.rewind()?;
    let mut original = BufReader::with_capacity(CHUNK, file);
    // It is moved, and so closed before it is replaced, as Windows demands.
    host_sdk::fs::replace(path, move |draft| {
        io::copy(&mut original.by_ref().take(old.start), draft)?;
        draft.write_all(new)?;
        original.seek(io::SeekFrom::Start(old.end))?;
        io::copy(&mut original, draft)?;
        Ok(())
    })
}
