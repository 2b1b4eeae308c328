//! Ranks passages by BM25, in time that does not grow with the index.

use rusqlite::{Connection, params};

use crate::Failure;

/// No more passages than this are ranked. A term that occurs in more tells them apart too little.
const MOST_RANKED: i64 = 6000;

pub(super) fn best(
    connection: &Connection,
    terms: &[String],
    count: usize,
) -> Result<Vec<i64>, Failure> {
    let mut counter = connection
        .prepare_cached("SELECT count(*) FROM (SELECT 1 FROM terms WHERE terms MATCH ? LIMIT ?)")?;
    let mut counted = Vec::new();
    for term in terms {
        // A single character of a script without spaces stands at the start of its pairs.
        let is_prefix = term.chars().count() == 1 && !term.is_ascii();
        let phrase =
            format!("\"{}\"{}", term.replace('"', "\"\""), if is_prefix { "*" } else { "" });
        let passages: i64 =
            counter.query_one(params![phrase, MOST_RANKED + 1], |row| row.get(0))?;
        counted.extend((passages > 0).then_some((passages, phrase)));
    }
    counted.sort();
    let mut total = 0;
    let rare = counted.iter().take_while(|(passages, _)| {
        total += passages;
        total <= MOST_RANKED
    });
    let (rare, phrases) =
        (rare.count(), counted.into_iter().map(|(_, phrase)| phrase).collect::<Vec<_>>());
    let mut query = connection.prepare_cached(
        "SELECT rowid FROM (SELECT rowid, bm25(terms) AS score FROM terms WHERE terms MATCH ? LIMIT ?) ORDER BY score, rowid LIMIT ?",
    )?;
    // Where every term is common, those that have them all come first.
    let choices = if rare > 0 {
        vec![phrases[..rare].join(" OR ")]
    } else {
        vec![phrases.join(" AND "), phrases.join(" OR ")]
    };
    for choice in choices.into_iter().filter(|choice| !choice.is_empty()) {
        let keys = query
            .query_map(params![choice, MOST_RANKED, i64::try_from(count)?], |row| row.get(0))?
            .collect::<Result<Vec<_>, _>>()?;
        if !keys.is_empty() {
            return Ok(keys);
        }
    }
    Ok(Vec::new())
}
