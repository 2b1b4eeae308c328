//! Sessions as a whole: finding them, and pruning them.

use std::collections::HashMap;
use std::path::Path;

use host_core::{SessionFilter, SessionSummary};
use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use crate::database::Failure;
use crate::owner::Owner;

pub(crate) fn list(
    connection: &Connection,
    owners: &Path,
    filter: &SessionFilter,
) -> Result<Vec<SessionSummary>, Failure> {
    let time = |time: Timestamp| Value::from(time.as_microsecond());
    let conditions = [
        ("id = ?", filter.session.as_ref().map(|id| id.to_string().into())),
        ("user = ?", filter.user.as_ref().map(|user| user.to_string().into())),
        ("status = ?", filter.status.map(|status| status.to_string().into())),
        ("queue = ?", filter.queue.clone().map(Value::from)),
        ("release = ?", filter.release.as_ref().map(|name| name.to_string().into())),
        ("updated >= ?", filter.since.map(time)),
        ("updated < ?", filter.before.map(time)),
    ];
    let (tests, values): (String, Vec<_>) = conditions
        .into_iter()
        .filter_map(|(test, value)| Some((format!(" AND {test}"), value?)))
        .unzip();
    let mut query = connection.prepare_cached(&format!(
        "SELECT * FROM sessions WHERE updated IS NOT NULL{tests} ORDER BY updated DESC LIMIT ?"
    ))?;
    let mut alive = HashMap::new();
    let mut is_alive = |process: &str| match alive.get(process) {
        Some(known) => Ok(*known),
        None => Owner::is_alive(owners, process)
            .inspect(|found| _ = alive.insert(process.to_owned(), *found)),
    };
    query
        .query_and_then(params_from_iter(values.into_iter().chain([filter.limit.into()])), |row| {
            summary(row, &mut is_alive)
        })?
        .collect()
}

/// The process that a claim is of.
pub(crate) fn process(claim: Option<&str>) -> Option<&str> {
    Some(claim?.split_once('/')?.0)
}

fn summary(
    row: &Row<'_>,
    is_alive: &mut impl FnMut(&str) -> std::io::Result<bool>,
) -> Result<SessionSummary, Failure> {
    let text = |column| row.get::<_, String>(column);
    Ok(SessionSummary {
        session: text("id")?.parse()?,
        status: serde_json::from_value(text("status")?.into())?,
        owned: process(row.get_ref("owner")?.as_str_or_null()?).map_or(Ok(false), is_alive)?,
        user: text("user")?.parse()?,
        subject: text("subject")?,
        release: row.get_ref("release")?.as_str_or_null()?.map(str::parse).transpose()?,
        title: row.get::<_, Option<String>>("title")?.unwrap_or_default(),
        tokens: row.get::<_, i64>("tokens")?.try_into()?,
        started: Timestamp::from_microsecond(row.get("started")?)?,
        updated: Timestamp::from_microsecond(row.get("updated")?)?,
    })
}

/// Deletes the ended sessions and the audit records from before that time, and the values that only they held.
pub(crate) fn prune(connection: &Connection, before: Timestamp) -> Result<usize, Failure> {
    const OLD: &str = "FROM sessions WHERE updated < ?1 AND owner IS NULL AND status IN ('done', 'partial', 'failed', 'cancelled')";

    let before = [before.as_microsecond()];
    connection
        .execute(&format!("DELETE FROM events WHERE session IN (SELECT key {OLD})"), before)?;
    connection.execute("DELETE FROM audit WHERE time < ?", before)?;
    connection.execute("DELETE FROM spending WHERE day < ? / 86400000000", before)?;
    let pruned = connection.execute(&format!("DELETE {OLD}"), before)?;
    if pruned > 0 {
        connection.execute("DELETE FROM blobs WHERE digest NOT IN (SELECT value ->> 1 FROM events, json_each(events.blobs))", [])?;
    }
    Ok(pruned)
}
