//! Sessions as a whole: finding them, and pruning them.

use std::collections::HashMap;
use std::path::Path;

use host_core::{SessionFilter, SessionSummary};
use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use super::owner::Owner;
use crate::Failure;
use crate::rows::{self, ENDED, Parameter};

const OF_SET_UP: &str = "($set_up IS NULL OR ifnull($set_up = (
    SELECT kind ->> '$.started.set_up' FROM events WHERE session = key ORDER BY sequence LIMIT 1), true))";

pub(crate) fn list(
    connection: &Connection,
    owners: &Path,
    filter: &SessionFilter,
) -> Result<Vec<SessionSummary>, Failure> {
    let (selection, values) = rows::selection(filter);
    let values = values.into_iter().map(|value| match value {
        Parameter::Text(text) => Value::from(text),
        Parameter::Number(number) => number.into(),
    });
    let mut query = connection
        .prepare_cached(&format!("SELECT * FROM sessions WHERE {OF_SET_UP} AND {selection}"))?;
    let values = std::iter::once(filter.set_up.clone().into()).chain(values);
    let mut alive = HashMap::new();
    let mut is_alive = |process: &str| match alive.get(process) {
        Some(known) => Ok(*known),
        None => Owner::is_alive(owners, process)
            .inspect(|found| _ = alive.insert(process.to_owned(), *found)),
    };
    let summary = |row: &Row<'_>| {
        let owned =
            process(row.get_ref("owner")?.as_str_or_null()?).map_or(Ok(false), &mut is_alive)?;
        rows::summary(|column| Ok(row.get(column)?), |column| Ok(row.get(column)?), owned)
    };
    let mut sessions =
        query.query_and_then(params_from_iter(values), summary)?.collect::<Result<Vec<_>, _>>()?;
    sessions.retain(|session| !(filter.is_unowned && session.owned));
    Ok(sessions)
}

/// The process that a claim is of.
pub(crate) fn process(claim: Option<&str>) -> Option<&str> {
    Some(claim?.split_once('/')?.0)
}

/// Deletes the ended sessions and the audit records from before that time, and the values that only they held.
pub(crate) fn prune(
    connection: &Connection,
    owners: &Path,
    before: Timestamp,
) -> Result<usize, Failure> {
    let mut claimed = connection.prepare(&format!(
        "SELECT DISTINCT owner FROM sessions WHERE {ENDED} AND owner IS NOT NULL"
    ))?;
    let claims: Vec<String> = claimed
        .query_map([before.as_microsecond()], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    for claim in claims {
        if !process(Some(&claim)).map_or(Ok(false), |process| Owner::is_alive(owners, process))? {
            connection.execute("UPDATE sessions SET owner = NULL WHERE owner = ?", [claim])?;
        }
    }
    let old = format!("FROM sessions WHERE {ENDED} AND owner IS NULL");
    let before = [before.as_microsecond()];
    connection
        .execute(&format!("DELETE FROM events WHERE session IN (SELECT key {old})"), before)?;
    connection.execute("DELETE FROM audit WHERE time < ?", before)?;
    connection.execute("DELETE FROM spending WHERE day < ? / 86400000000", before)?;
    let pruned = connection.execute(&format!("DELETE {old}"), before)?;
    if pruned > 0 {
        connection.execute("DELETE FROM blobs WHERE digest NOT IN (SELECT value ->> 1 FROM events, json_each(events.blobs))", [])?;
    }
    Ok(pruned)
}
