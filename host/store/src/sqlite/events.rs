//! Adding events, and reading them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use host_core::{Event, Json, SessionId, StoreError};
use rusqlite::{Connection, Row, params};

use crate::Failure;
use crate::rows::{Batch, EventRow, Summary};

/// Appends events to the session in row `key`, if `claim` still owns it and they are its next.
pub(super) fn append(
    connection: &Connection,
    key: i64,
    claim: &str,
    events: &[Event],
) -> Result<(), Failure> {
    let (Batch { rows, values, tokens, summary }, Some(first)) =
        (Batch::of(events)?, events.first())
    else {
        return Ok(());
    };
    let advanced = connection
        .prepare_cached("UPDATE sessions SET length = length + ?5, tokens = tokens + ?4 WHERE key = ?1 AND owner = ?2 AND length = ?3")?
        .execute(params![key, claim, rows[0].sequence, tokens, i64::try_from(rows.len())?])?;
    if advanced == 0 {
        return Err(StoreError::Lost(first.session.clone()).into());
    }
    if let Summary {
        status: Some(status),
        updated,
        started,
        user,
        subject,
        release,
        title,
        queue,
    } = summary
    {
        let mut update = connection.prepare_cached(
            "UPDATE sessions SET status = ?2, updated = ?3, started = ifnull(started, ?4), user = ifnull(user, ?5), subject = ifnull(subject, ?6),
                release = ifnull(release, ?7), title = ifnull(title, ?8), queue = nullif(ifnull(?9, queue), '') WHERE key = ?1",
        )?;
        update.execute(params![
            key, status, updated, started, user, subject, release, title, queue
        ])?;
    }
    for (digest, value) in values {
        connection
            .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
            .execute([&digest, value.as_str()])?;
    }
    let mut insert =
        connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    for EventRow { sequence, version, time, path, kind, blobs } in rows {
        insert.execute(params![key, sequence, version, time, path, kind, blobs])?;
    }
    Ok(())
}

pub(super) fn read(
    connection: &Connection,
    session: &SessionId,
    from: u64,
) -> Result<Vec<Event>, Failure> {
    let mut query = connection.prepare_cached(
        "SELECT sequence, version, time, path, kind, blobs FROM events
            WHERE session = (SELECT key FROM sessions WHERE id = ?) AND sequence >= ? ORDER BY sequence",
    )?;
    let mut values = BTreeMap::new();
    let event = |row: &Row<'_>| {
        let (sequence, version, time, path, kind, blobs) = row.try_into()?;
        let row = EventRow { sequence, version, time, path, kind, blobs };
        for (_, digest) in row.blobs()? {
            if let Entry::Vacant(place) = values.entry(digest) {
                let json = connection
                    .prepare_cached("SELECT json FROM blobs WHERE digest = ?")?
                    .query_one([place.key()], |row| row.get(0))?;
                place.insert(Json::from_text(json)?);
            }
        }
        row.event(session, &values)
    };
    query
        .query_and_then(params![session.as_str(), i64::try_from(from).unwrap_or(i64::MAX)], event)?
        .collect()
}
