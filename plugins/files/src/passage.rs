//! Finds a passage in a file's own bytes, as reading shows it: in whole characters, and with either line end.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem::{self, Finder};

use crate::text::CHUNK;

/// In the file's encoding, where each is one unit of text.
pub(crate) struct LineEnd {
    pub(crate) cr: Vec<u8>,
    pub(crate) lf: Vec<u8>,
}

pub(crate) struct Passage {
    pub(crate) bytes: Range<u64>,
    pub(crate) has_cr: bool,
}

/// The first two places of `needle`, overlapping or not. Its lines end in line feeds.
pub(crate) fn first_two(
    file: &mut File,
    needle: &[u8],
    encoding: &'static Encoding,
    line_end: &LineEnd,
) -> io::Result<Vec<Passage>> {
    file.rewind()?;
    let (finder, unit) = (Finder::new(needle), line_end.lf.len());
    let (mut window, mut window_start, mut found) = (Vec::new(), 0, Vec::<Passage>::new());
    while found.len() < 2 && file.take(CHUNK.max(window.len()) as u64).read_to_end(&mut window)? > 0
    {
        let (plain, dropped) = without_returns(&window, line_end);
        let in_file = |index| {
            window_start + (index + unit * dropped.partition_point(|&at| at < index)) as u64
        };
        let mut from = 0;
        while let (0 | 1, Some(index)) = (found.len(), finder.find(&plain[from..])) {
            let start = from + index;
            let bytes = in_file(start)..in_file(start + needle.len());
            let is_new = found.last().is_none_or(|last| last.bytes.end < bytes.end);
            if is_new && start.is_multiple_of(unit) && ends_whole(&plain[..start], encoding) {
                found
                    .push(Passage { has_cr: bytes.end - bytes.start > needle.len() as u64, bytes });
            }
            from = start + 1;
        }
        // With a CR before each of its line feeds, a passage is at most twice its needle.
        let searched = window.len().saturating_sub(2 * needle.len() + unit) / unit * unit;
        let searched = known_start(&window[..searched], encoding);
        window.drain(..searched);
        window_start += searched as u64;
    }
    Ok(found)
}

/// The bytes with no CR before a line feed, and where those line feeds now are.
fn without_returns(bytes: &[u8], LineEnd { cr, lf }: &LineEnd) -> (Vec<u8>, Vec<usize>) {
    let (mut plain, mut dropped, mut from) = (Vec::with_capacity(bytes.len()), Vec::new(), 0);
    for at in
        memmem::find_iter(bytes, &[&cr[..], lf].concat()).filter(|at| at.is_multiple_of(cr.len()))
    {
        plain.extend_from_slice(&bytes[from..at]);
        dropped.push(plain.len());
        from = at + cr.len();
    }
    plain.extend_from_slice(&bytes[from..]);
    (plain, dropped)
}

/// The last place from which what follows can be decoded. In GBK and its kin the second byte of a
/// character can be any from `0` up, so only a lower one is sure to end a character.
fn known_start(bytes: &[u8], encoding: &'static Encoding) -> usize {
    if encoding == UTF_8 || encoding.is_single_byte() || !encoding.is_ascii_compatible() {
        return bytes.len();
    }
    bytes.iter().rposition(|&byte| byte < b'0').map_or(0, |at| at + 1)
}

fn ends_whole(bytes: &[u8], encoding: &'static Encoding) -> bool {
    let (text, _) = encoding.decode_without_bom_handling(&bytes[known_start(bytes, encoding)..]);
    !text.ends_with(char::REPLACEMENT_CHARACTER)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use encoding_rs::GBK;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use proptest::{collection, sample};

    use super::*;

    fn text(pieces: &'static [&str], length: Range<usize>) -> impl Strategy<Value = String> {
        collection::vec(sample::select(pieces), length).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_a_reader_would_across_the_edge_of_a_chunk(
            content in text(&["你", "好", "愫", "a", "\n", "\r\n"], 0..12),
            needle in text(&["你", "愫", "a", "\n"], 1..4),
            before_the_edge in 0..12_usize,
        ) {
            let mut file = tempfile::tempfile()?;
            let bytes = [&b".".repeat(CHUNK - before_the_edge), &*GBK.encode(&content).0].concat();
            file.write_all(&bytes)?;
            let line_end = LineEnd { cr: b"\r".into(), lf: b"\n".into() };

            let found = first_two(&mut file, &GBK.encode(&needle).0, GBK, &line_end)?;

            let read = content.replace("\r\n", "\n");
            let places = read.char_indices().filter(|(at, _)| read[*at..].starts_with(&needle));
            prop_assert_eq!(found.len(), places.take(2).count());
            for Passage { bytes: Range { start, end }, .. } in found {
                prop_assert_eq!(&GBK.decode(&bytes[start as usize..end as usize]).0.replace("\r\n", "\n"), &needle);
            }
        }
    }
}
