//! Takes secrets out of what a server sends back, before a plugin sees it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use aho_corasick::AhoCorasick;
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use host_core::{REDACTED, Secret};
use percent_encoding::percent_decode;

/// A server's logs can show a token long after it was replaced.
const REMEMBERED_TOKENS: usize = 64;

/// Shorter runs of base64 occur by chance.
const SHORTEST_ENCODED: usize = 8;

/// As in a URL inside JSON inside JSON.
const DEEPEST_ESCAPING: u32 = 3;

/// The most bytes that one escaped character takes: `\ud83c\udf27`.
const LONGEST_ESCAPE: usize = 12;

#[derive(Default)]
pub(in crate::capability) struct Scrubber(RwLock<Arc<Known>>);

#[derive(Default)]
struct Known {
    secrets: Vec<Secret>,
    tokens: VecDeque<Secret>,
    /// Built at the first response, so that loading a plugin does not pay for it.
    finder: OnceLock<Option<AhoCorasick>>,
}

impl Scrubber {
    pub(in crate::capability) fn new(secrets: Vec<Secret>) -> Self {
        Self(RwLock::new(Arc::new(Known { secrets, ..Known::default() })))
    }

    pub(super) fn add_token(&self, token: Secret) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let tokens = std::iter::once(token)
            .chain(known.tokens.iter().cloned())
            .take(REMEMBERED_TOKENS)
            .collect();
        *known =
            Arc::new(Known { secrets: known.secrets.clone(), tokens, finder: OnceLock::new() });
    }

    pub(in crate::capability) fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(self.scrub(text.as_bytes()).as_deref().unwrap_or(text.as_bytes()))
            .into_owned()
    }

    /// `None` if there is no secret to take out. Servers escape what they echo in too many ways to
    /// list, so the escapes are undone to look.
    pub(in crate::capability) fn scrub(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let known = Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner));
        if known.secrets.is_empty() {
            return None;
        }
        let forms = || known.secrets.iter().chain(&known.tokens).flat_map(forms);
        let Some(finder) = known.finder.get_or_init(|| {
            AhoCorasick::builder().ascii_case_insensitive(true).build(forms()).ok()
        }) else {
            return Some(REDACTED.into());
        };
        let mut found = spans(finder, bytes, DEEPEST_ESCAPING);
        if found.is_empty() {
            return None;
        }
        found.sort_unstable();
        let (mut scrubbed, mut copied) = (Vec::with_capacity(bytes.len()), 0);
        for (start, end) in found {
            if start >= copied {
                scrubbed.extend([&bytes[copied..start], REDACTED.as_bytes()].concat());
            }
            copied = copied.max(end);
        }
        scrubbed.extend(&bytes[copied..]);
        Some(scrubbed)
    }
}

/// Where secrets start and end in `text`, under up to `layers` layers of escapes.
fn spans(finder: &AhoCorasick, text: &[u8], layers: u32) -> Vec<(usize, usize)> {
    let mut found: Vec<_> =
        finder.find_overlapping_iter(text).map(|found| (found.start(), found.end())).collect();
    let may_be_escaped = layers > 0 && text.iter().any(|byte| b"%\\&".contains(byte));
    if let Some(inner) =
        may_be_escaped.then(|| Unescaped::of(text)).filter(|inner| inner.bytes.len() < text.len())
    {
        found.extend(
            spans(finder, &inner.bytes, layers - 1)
                .into_iter()
                .map(|(start, end)| (inner.origin(start), inner.origin(end))),
        );
    }
    found
}

/// The secret as it is, as a form encodes its spaces, in UTF-16, and inside base64 at each of three offsets.
fn forms(secret: &Secret) -> Vec<Vec<u8>> {
    let secret = secret.expose();
    let mut forms = vec![secret.to_owned(), secret.replace(' ', "+")];
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        for encoded in
            [BASE64_STANDARD_NO_PAD.encode(&shifted), BASE64_URL_SAFE_NO_PAD.encode(&shifted)]
        {
            // The characters at either end also hold bits of the neighbours.
            let own = encoded.get((offset * 8).div_ceil(6)..shifted.len() * 8 / 6);
            forms.extend(own.filter(|own| own.len() >= SHORTEST_ENCODED).map(str::to_owned));
        }
    }
    let wide = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| secret.encode_utf16().flat_map(bytes).collect());
    forms.into_iter().map(String::into_bytes).chain(wide).collect()
}

/// Text with the escapes of URLs, JSON and HTML undone.
struct Unescaped {
    bytes: Vec<u8>,
    /// After each escape, the position here and in the original.
    marks: Vec<(usize, usize)>,
}

impl Unescaped {
    fn of(original: &[u8]) -> Self {
        let (mut bytes, mut marks, mut position) =
            (Vec::with_capacity(original.len()), vec![(0, 0)], 0);
        while let Some(&byte) = original.get(position) {
            let rest = &original[position..original.len().min(position + LONGEST_ESCAPE)];
            match b"%\\&".contains(&byte).then(|| unescape(rest)).flatten() {
                Some((meant, length)) => {
                    bytes.extend(meant);
                    position += length;
                    marks.push((bytes.len(), position));
                }
                None => {
                    bytes.push(byte);
                    position += 1;
                }
            }
        }
        Self { bytes, marks }
    }

    fn origin(&self, position: usize) -> usize {
        let (here, there) =
            self.marks[self.marks.partition_point(|&(here, _)| here <= position) - 1];
        there + (position - here)
    }
}

/// What the escape at the start of `text` stands for, and its length.
fn unescape(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    match text {
        [b'%', ..] => Some((percent_decode(text.get(..3)?).collect::<Vec<_>>(), 3))
            .filter(|(meant, _)| meant.len() == 1),
        [b'\\', ..] => [2, 6, 12].into_iter().find_map(|length| {
            let meant: String =
                serde_json::from_slice(&[b"\"", text.get(..length)?, b"\""].concat()).ok()?;
            Some((meant.into_bytes(), length))
        }),
        _ => {
            let name =
                str::from_utf8(&text[1..text.iter().position(|&byte| byte == b';')?]).ok()?;
            let named = [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\'')];
            let meant = match (name.strip_prefix("#x"), name.strip_prefix('#')) {
                (Some(hex), _) => char::from_u32(u32::from_str_radix(hex, 16).ok()?)?,
                (None, Some(decimal)) => char::from_u32(decimal.parse().ok()?)?,
                (None, None) => named.into_iter().find(|(known, _)| *known == name)?.1,
            };
            Some((meant.to_string().into_bytes(), name.len() + 2))
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        let secret = "s3/cr+t &密码";
        let scrubber = Scrubber::new(vec![Secret::new(secret)]);
        let echoes = [
            secret,
            "S3/CR+T &密码",
            r"s3\\\/cr%252Bt &amp;amp;密码",
            "s3%2Fcr%2Bt+%26%E5%AF%86%E7%A0%81",
            "s3/cr%2bt%20%26密码",
            r"s3\/cr\u002Bt \u0026\u5bc6\u7801",
            "s3&#x2F;cr&#43;t &amp;密码",
        ];
        for echo in echoes {
            assert_eq!(
                scrubber.text(&format!("a%20{echo}\\nb {echo}")),
                "a%20[secret]\\nb [secret]",
                "{echo}"
            );
        }
        for user in ["u:", "us:", "use:"] {
            let scrubbed = scrubber.text(&BASE64_STANDARD.encode(format!("{user}{secret}")));
            assert!(
                scrubbed.contains(REDACTED) && scrubbed.len() <= REDACTED.len() + 9,
                "{scrubbed}"
            );
        }
        let wide: Vec<_> = secret.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(scrubber.scrub(&wide).unwrap(), REDACTED.as_bytes());
        assert_eq!(scrubber.text("100% of a\\b & c;"), "100% of a\\b & c;");
    }
}
