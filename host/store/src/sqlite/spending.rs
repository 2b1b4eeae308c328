//! Tokens that each user has spent, or has set aside, on each day.

use std::ops::RangeInclusive;

use host_core::UserName;
use rusqlite::{Connection, params};

use crate::Failure;

pub(crate) fn reserve(
    connection: &Connection,
    user: &UserName,
    day: i64,
    wanted: RangeInclusive<u64>,
    limit: u64,
) -> Result<Option<u64>, Failure> {
    let mut query = connection
        .prepare_cached("SELECT ifnull(sum(tokens), 0) FROM spending WHERE user = ? AND day = ?")?;
    let spent: i64 = query.query_one(params![user.as_str(), day], |row| row.get(0))?;
    let granted = limit
        .checked_sub(spent.max(0).unsigned_abs())
        .map(|left| left.min(*wanted.end()))
        .filter(|tokens| wanted.contains(tokens));
    granted
        .map_or(Ok(()), |tokens| charge(connection, user, day, tokens.try_into()?))
        .map(|()| granted)
}

pub(crate) fn charge(
    connection: &Connection,
    user: &UserName,
    day: i64,
    tokens: i64,
) -> Result<(), Failure> {
    Ok(connection
        .prepare_cached(crate::rows::CHARGE)?
        .execute(params![user.as_str(), day, tokens])
        .map(drop)?)
}
