//! A TOML file that a person wrote, kept so that a fault can point at its line.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::{Fault, Faults, Place, Size, disk, text};

const LARGEST_FILE: Size = Size::mebibytes(4);

/// Past this many faults in one file, the rest are unlikely to be news.
const MOST_FAULTS: usize = 20;

#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    text: String,
}

/// As much of a file as could be read, and what was wrong with the rest.
pub struct Parsed<T> {
    pub value: Option<T>,
    pub faults: Faults,
}

impl<T> Parsed<T> {
    /// The value, if nothing at all was wrong.
    pub fn strict(self) -> Result<T, Faults> {
        match self.value {
            Some(value) => self.faults.or(value),
            None => Err(self.faults),
        }
    }
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        Self { path: path.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// `what` says what the file is for.
    pub fn read(what: &str, path: &Path) -> Result<Self, Fault> {
        Self::decode(path, &disk::read(what, path, LARGEST_FILE)?)
    }

    /// Takes UTF-8, or UTF-16 with a byte-order mark.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Self, Fault> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let source = Self::new(path, &text);
        // NUL is how UTF-16 with no mark shows.
        let replaced = source.text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed);
        match replaced.or_else(|| source.text.find('\0')) {
            Some(offset) => Err(Fault::new("the file is not UTF-8", "save it as UTF-8")
                .at(source.place_of_offset(Some(offset)))),
            None => Ok(source),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// A path written in this file: relative to its folder, or with `~` to the user's home.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder().join(path).components().collect(),
        }
    }

    /// The line that sets `keys`, or else the nearest table on the way to it.
    pub fn place(&self, keys: &[&str]) -> Place {
        self.place_of_offset(self.offsets(keys).pop())
    }

    /// Whether the file sets `keys`, be it to something faulty.
    pub fn sets(&self, keys: &[&str]) -> bool {
        self.offsets(keys).len() == keys.len()
    }

    /// Where each of `keys` stands, as far as the file has them.
    fn offsets(&self, keys: &[&str]) -> Vec<usize> {
        let (document, _) = DeTable::parse_recoverable(&self.text);
        let mut table = Some(document.get_ref());
        let step = |key: &&str| {
            let (key, value) = table?.get_key_value(*key)?;
            table = value.get_ref().as_table();
            Some(key.span().start)
        };
        keys.iter().map_while(step).collect()
    }

    /// Reads the file as a `T`. Serde stops at the first bad entry, so each is taken out in turn
    /// and the rest read again, which finds them all.
    pub fn parse<T: DeserializeOwned>(&self) -> Parsed<T> {
        let mut faults = Faults::default();
        let mut document = match DeTable::parse(&self.text) {
            Ok(document) => document,
            Err(error) => return Parsed { value: None, faults: self.syntax_fault(&error).into() },
        };
        document.get_mut().iter_mut().for_each(|(_, value)| dates_as_text(value.get_mut()));
        let mut reported = Vec::new();
        while faults.0.len() < MOST_FAULTS {
            let error = match T::deserialize(Deserializer::from(document.clone())) {
                Ok(value) => return Parsed { value: Some(value), faults },
                Err(error) => error,
            };
            let missing = quoted_after(error.message(), "missing field");
            // A missing key is blamed on its whole table, which may be the document.
            let span = error.span().filter(|span| missing.is_none() || *span != document.span());
            let removed = span.as_ref().and_then(|span| remove(document.get_mut(), span));
            let follows_from_earlier = missing.is_some_and(|key| reported.iter().any(|k| k == key));
            if !follows_from_earlier {
                let (fault, meant) = explain(error.message(), removed.as_deref());
                faults.push(fault.at(self.place_of_offset(span.map(|span| span.start))));
                reported.extend(meant);
            }
            match removed {
                Some(key) => reported.push(key),
                None => break,
            }
        }
        Parsed { value: None, faults }
    }

    /// Refuses a file whose `version` is newer than `known`, before its other keys can mislead.
    pub fn require_version(&self, what: &str, known: u32) -> Result<(), Faults> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = self.parse().strict()?;
        if version > known {
            let message = format!("{what} has format {version}, and this host reads up to {known}");
            return Err(Fault::new(message, "upgrade the host")
                .at(self.place(&["version"]))
                .into());
        }
        Ok(())
    }

    fn syntax_fault(&self, error: &toml::de::Error) -> Fault {
        let offset = error.span().map(|span| span.start);
        let place = self.place_of_offset(offset);
        let line = place.line.and_then(|line| self.text.lines().nth(line - 1)).unwrap_or_default();
        let fix = if line.contains(['“', '”', '‘', '’', '＝', '，', '\u{a0}', '\u{3000}'])
        {
            "type the quotes, spaces and punctuation on this line in plain ASCII"
        } else if line.contains('\\') {
            "put text that holds backslashes in 'single quotes'"
        } else {
            "correct the TOML on this line"
        };
        Fault::new(format!("not valid TOML: {}", error.message()), fix).at(place)
    }

    fn place_of_offset(&self, offset: Option<usize>) -> Place {
        let line_of = |offset| self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Place { file: self.path.clone(), line: offset.map(|offset| line_of(offset) + 1) }
    }
}

/// Much of what these files hold goes on as JSON, which has no dates.
fn dates_as_text(value: &mut DeValue<'_>) {
    match value {
        DeValue::Datetime(date) => *value = DeValue::String(date.to_string().into()),
        DeValue::Array(items) => items.iter_mut().for_each(|item| dates_as_text(item.get_mut())),
        DeValue::Table(table) => {
            table.iter_mut().for_each(|(_, value)| dates_as_text(value.get_mut()))
        }
        _ => {}
    }
}

/// Takes out the innermost entry that `span` points at, and returns its key.
fn remove(table: &mut DeTable<'_>, span: &Range<usize>) -> Option<String> {
    let holds = |outer: Range<usize>| outer.start <= span.start && span.end <= outer.end;
    let mut found: Option<Spanned<_>> = None;
    for (key, value) in table.iter_mut() {
        let is_exact = value.span() == *span || key.span() == *span;
        if !is_exact
            && let DeValue::Table(inner) = value.get_mut()
            && let Some(removed) = remove(inner, span)
        {
            return Some(removed);
        }
        if holds(key.span()) || holds(value.span()) {
            found = Some(key.clone());
            break;
        }
    }
    let key = found?;
    table.remove(&key);
    Some(key.into_inner().into_owned())
}

/// Rewords one of serde's complaints. Also returns the key that a misspelt one stands for.
fn explain(message: &str, key: Option<&str>) -> (Fault, Option<String>) {
    let known = || message.split('`').skip(3).step_by(2);
    let about = key.map(|key| format!("`{key}`: ")).unwrap_or_default();
    if let Some(typed) = quoted_after(message, "unknown field") {
        let fix = match known().next() {
            Some(_) => text::suggest(typed, known()),
            None => "remove it".to_owned(),
        };
        let meant = text::closest(typed, known()).map(str::to_owned);
        return (Fault::new(format!("unknown key `{typed}`"), fix), meant);
    }
    let fault = if let Some(typed) = quoted_after(message, "unknown variant") {
        Fault::new(format!("{about}unknown value `{typed}`"), text::suggest(typed, known()))
    } else if let Some(missing) = quoted_after(message, "missing field") {
        Fault::new(format!("{about}the key `{missing}` is missing"), format!("add `{missing}`"))
    } else {
        Fault::new(format!("{about}{}", message.trim_end()), "correct the value")
    };
    (fault, None)
}

fn quoted_after<'a>(message: &'a str, opening: &str) -> Option<&'a str> {
    message.strip_prefix(opening)?.split('`').nth(1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        title: Option<String>,
        #[serde(default)]
        models: BTreeMap<String, Model>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Model {
        base_url: String,
    }

    fn faults(text: &str) -> Vec<(Option<usize>, String, String)> {
        let faults = Source::new("f.toml", text).parse::<File>().faults.0;
        faults.into_iter().map(|f| (f.place.unwrap().line, f.message, f.fix)).collect()
    }

    #[test]
    fn every_bad_entry_is_reported_once() {
        let text = "titel = 'x'\n[models.a]\nbase_ulr = 'u'\n[models.b]\nbase_url = 3\n";
        let mut found = faults(text);
        found.sort();
        let expected = [
            (1, "unknown key `titel`", "did you mean `title`?"),
            (3, "unknown key `base_ulr`", "did you mean `base_url`?"),
            (5, "`base_url`: invalid type: integer `3`, expected a string", "correct the value"),
        ];
        assert_eq!(found, expected.map(|(line, m, f)| (Some(line), m.to_owned(), f.to_owned())));
    }

    #[test]
    fn the_sound_entries_of_a_faulty_file_are_kept() {
        let parsed = Source::new("f.toml", "title = 'x'\n[models.a]\n").parse::<File>();
        assert_eq!(parsed.value, Some(File { title: Some("x".into()), models: BTreeMap::new() }));
        assert_eq!(parsed.faults.0[0].message, "`a`: the key `base_url` is missing");
    }

    #[test]
    fn files_as_windows_saves_them_read_the_same() {
        let text = "title = \"\"\"日志\r\nx\"\"\"\r\n";
        let utf16: Vec<u8> =
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
            let source = Source::decode(Path::new("f.toml"), &bytes).unwrap();
            assert_eq!(source.parse::<File>().strict().unwrap().title.unwrap(), "日志\nx");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let fault = Source::decode(Path::new("f.toml"), b"\ntitle = '\xc8\xd5'").unwrap_err();
        assert_eq!(
            fault.to_string(),
            "the file is not UTF-8\n  at:  f.toml:2\n  fix: save it as UTF-8"
        );
    }
}
