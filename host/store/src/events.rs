//! Events as rows.

use std::collections::HashMap;

use host_core::{Digest, Event, EventKind, FORMAT_VERSION, Json, SessionId, StoreError, text};
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use crate::database::Failure;

/// A value of this many bytes is stored apart, once however often it occurs.
const LARGE: usize = 512;

const TITLE_CHARACTERS: usize = 80;

/// Appends events to the session in row `key`, if `claim` still owns it and they are its next.
pub(crate) fn append(
    connection: &Connection,
    key: i64,
    claim: &str,
    events: &[Event],
) -> Result<(), Failure> {
    let Some(first) = events.first() else {
        return Ok(());
    };
    let tokens = |event: &Event| u32::try_from(event.kind.usage().total()).unwrap_or(u32::MAX);
    let tokens: i64 = events.iter().map(tokens).map(i64::from).sum();
    let advanced = connection
        .prepare_cached(
            "UPDATE sessions SET length = length + ?5, tokens = tokens + ?4
             WHERE key = ?1 AND owner = ?2 AND length = ?3",
        )?
        .execute(params![
            key,
            claim,
            i64::try_from(first.sequence)?,
            tokens,
            i64::try_from(events.len())?
        ])?;
    if advanced == 0 {
        return Err(StoreError::Lost(first.session.clone()).into());
    }
    events.iter().try_for_each(|event| insert(connection, key, event.clone()))
}

fn insert(connection: &Connection, key: i64, mut event: Event) -> Result<(), Failure> {
    let (time, sequence) = (event.time.as_microsecond(), i64::try_from(event.sequence)?);
    summarise(connection, key, &event)?;
    let blobs = store_large_values(connection, &mut event.kind)?;
    let kind = serde_json::to_string(&event.kind)?;
    connection
        .prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![key, sequence, event.version, time, event.path.as_str(), kind, blobs])?;
    Ok(())
}

pub(crate) fn read(
    connection: &Connection,
    session: &SessionId,
    from: u64,
) -> Result<Vec<Event>, Failure> {
    let mut query = connection.prepare_cached(
        "SELECT sequence, version, time, path, kind, blobs FROM events
         WHERE session = (SELECT key FROM sessions WHERE id = ?) AND sequence >= ? ORDER BY sequence",
    )?;
    let mut loaded = HashMap::new();
    query
        .query_and_then(
            params![session.as_str(), i64::try_from(from).unwrap_or(i64::MAX)],
            |row| read_row(connection, session, row, &mut loaded),
        )?
        .collect()
}

fn summarise(connection: &Connection, key: i64, event: &Event) -> Result<(), Failure> {
    let Some(status) = event.status() else {
        return Ok(());
    };
    let (start, title) = match &event.kind {
        EventKind::Started(start) => (Some(start), None),
        EventKind::Input { text } => (None, Some(text::clip(text, TITLE_CHARACTERS))),
        _ => (None, None),
    };
    let queue = if let EventKind::Queued { queue, .. } = &event.kind { Some(queue) } else { None };
    let (user, subject) =
        start.map(|start| (start.user.as_str(), start.subject.to_string())).unzip();
    connection
        .prepare_cached(
            "UPDATE sessions SET status = ?2, updated = ?3, started = ifnull(started, ?3),
                user = ifnull(user, ?4), subject = ifnull(subject, ?5), title = ifnull(title, ?6), release = ifnull(release, ?8),
                queue = iif(?6 IS NULL, ifnull(?7, queue), NULL)
             WHERE key = ?1",
        )?
        .execute(params![
            key,
            status.to_string(),
            event.time.as_microsecond(),
            user,
            subject,
            title, queue, start.and_then(|start| Some(start.runs_on.as_ref()?.as_str())) ])?;
    Ok(())
}

fn store_large_values(
    connection: &Connection,
    kind: &mut EventKind,
) -> Result<Option<String>, Failure> {
    let mut blobs = Vec::new();
    for (position, value) in kind.values_mut().into_iter().enumerate() {
        if value.as_str().len() >= LARGE {
            let digest = Digest::of(value.as_str()).to_string();
            let mut insert =
                connection.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?;
            insert.execute([&digest, value.as_str()])?;
            blobs.push((position, digest));
            *value = Json::null();
        }
    }
    Ok((!blobs.is_empty()).then(|| serde_json::to_string(&blobs)).transpose()?)
}

fn read_row(
    connection: &Connection,
    session: &SessionId,
    row: &Row<'_>,
    loaded: &mut HashMap<String, Json>,
) -> Result<Event, Failure> {
    let version = row.get("version")?;
    if version > FORMAT_VERSION {
        let what = format!("session {session}");
        return Err(StoreError::TooNew { what, found: version, known: FORMAT_VERSION }.into());
    }
    let mut kind: EventKind = serde_json::from_str(row.get_ref("kind")?.as_str()?)?;
    if let Some(blobs) = row.get_ref("blobs")?.as_str_or_null()? {
        let mut values = kind.values_mut();
        for (position, digest) in serde_json::from_str::<Vec<(usize, String)>>(blobs)? {
            if !loaded.contains_key(&digest) {
                let mut query =
                    connection.prepare_cached("SELECT json FROM blobs WHERE digest = ?")?;
                loaded.insert(
                    digest.clone(),
                    Json::from_text(query.query_one([&digest], |row| row.get(0))?)?,
                );
            }
            **values.get_mut(position).ok_or("an event lacks a place for its value")? =
                loaded[&digest].clone();
        }
    }
    Ok(Event {
        version,
        session: session.clone(),
        sequence: row.get::<_, i64>("sequence")?.try_into()?,
        time: Timestamp::from_microsecond(row.get("time")?)?,
        path: row.get_ref("path")?.as_str()?.into(),
        kind,
    })
}
