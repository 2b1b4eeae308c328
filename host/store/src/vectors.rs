//! Vectors at a byte for each dimension, searched by a plain scan. A passage's key is its document's,
//! shifted left by 32 bits, plus its number.

use host_core::Passage;

/// Each vector begins with the factor that makes it of length one.
const FACTOR: usize = size_of::<f32>();

/// The number of dimensions, and all of a document's vectors one after another, if it has any.
pub(crate) fn of_document(passages: &[Passage]) -> Option<(i64, Vec<u8>)> {
    let dimensions = passages
        .first()
        .map(|passage| passage.vector.len())
        .filter(|dimensions| *dimensions > 0)?;
    Some((dimensions as i64, passages.iter().flat_map(|passage| pack(&passage.vector)).collect()))
}

pub(crate) struct Scan {
    wanted: Vec<i16>,
    scored: Vec<(f32, i64)>,
}

impl Scan {
    pub(crate) fn new(vector: &[f32]) -> Self {
        Self {
            wanted: pack(vector)[FACTOR..]
                .iter()
                .map(|&byte| i16::from(byte.cast_signed()))
                .collect(),
            scored: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, document: i64, packed: &[u8]) {
        let vectors =
            packed.chunks_exact(FACTOR + self.wanted.len()).filter_map(<[u8]>::split_first_chunk);
        for (key, (factor, bytes)) in (document << 32..).zip(vectors) {
            let product: i32 = bytes
                .iter()
                .zip(&self.wanted)
                .map(|(&a, &b)| i32::from(a.cast_signed()) * i32::from(b))
                .sum();
            self.scored.push((product as f32 * f32::from_le_bytes(*factor), key));
        }
    }

    /// The keys of the passages with the highest cosine.
    pub(crate) fn nearest(mut self, count: usize) -> Vec<i64> {
        let by_score = |a: &(f32, i64), b: &(f32, i64)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if self.scored.len() > count {
            self.scored.select_nth_unstable_by(count, by_score);
            self.scored.truncate(count);
        }
        self.scored.sort_by(by_score);
        self.scored.into_iter().map(|(_, key)| key).collect()
    }
}

fn pack(vector: &[f32]) -> Vec<u8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let scaled = || vector.iter().map(|value| (value / largest * 127.0).round());
    let factor = scaled().map(|value| value * value).sum::<f32>().sqrt().max(1.0).recip();
    factor
        .to_le_bytes()
        .into_iter()
        .chain(scaled().map(|value| (value as i8).cast_unsigned()))
        .collect()
}
