//! Vectors at a byte for each dimension, searched by a plain scan.

use host_core::Passage;
use rusqlite::{Connection, params};

use crate::database::Failure;

/// Each vector begins with the factor that makes it of length one.
const FACTOR: usize = size_of::<f32>();

pub(super) fn put(
    connection: &Connection,
    document: i64,
    passages: &[Passage],
) -> Result<(), Failure> {
    let Some(dimensions @ 1..) = passages.first().map(|passage| passage.vector.len()) else {
        return Ok(());
    };
    let packed: Vec<u8> = passages.iter().flat_map(|passage| pack(&passage.vector)).collect();
    connection.prepare_cached("INSERT INTO vectors VALUES (?, ?, ?)")?.execute(params![
        document,
        i64::try_from(dimensions)?,
        packed
    ])?;
    Ok(())
}

/// The keys of the passages with the highest cosine.
pub(super) fn nearest(
    connection: &Connection,
    embedder: &str,
    vector: &[f32],
    count: usize,
) -> Result<Vec<i64>, Failure> {
    let wanted: Vec<_> =
        pack(vector)[FACTOR..].iter().map(|&byte| i16::from(byte.cast_signed())).collect();
    let mut query = connection.prepare_cached(
        "SELECT document, packed FROM vectors CROSS JOIN documents ON key = document WHERE embedder = ? AND dimensions = ?",
    )?;
    let (mut rows, mut scored) =
        (query.query(params![embedder, i64::try_from(vector.len())?])?, Vec::new());
    while let Some(row) = rows.next()? {
        let vectors = row
            .get_ref(1)?
            .as_blob()?
            .chunks_exact(FACTOR + wanted.len())
            .filter_map(<[u8]>::split_first_chunk);
        for (key, (factor, bytes)) in (row.get::<_, i64>(0)? << 32..).zip(vectors) {
            let product: i32 = bytes
                .iter()
                .zip(&wanted)
                .map(|(&a, &b)| i32::from(a.cast_signed()) * i32::from(b))
                .sum();
            scored.push((product as f32 * f32::from_le_bytes(*factor), key));
        }
    }
    let by_score = |a: &(f32, i64), b: &(f32, i64)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if scored.len() > count {
        scored.select_nth_unstable_by(count, by_score);
        scored.truncate(count);
    }
    scored.sort_by(by_score);
    Ok(scored.into_iter().map(|(_, key)| key).collect())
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
