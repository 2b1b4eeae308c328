//! Keeps sessions: in SQLite for one machine, and in PostgreSQL for several.

mod audit;
mod postgres;
mod rows;
mod sqlite;
#[cfg(test)]
mod tests;
mod vectors;

use host_core::StoreError;
pub use postgres::{Moved, PostgresStore};
pub use sqlite::SqliteStore;

/// A [`StoreError`] that the caller is meant to get as it is, or any cause to be wrapped in one.
type Failure = Box<dyn std::error::Error + Send + Sync>;

fn explain(doing: &str, place: impl std::fmt::Display, failure: Failure) -> StoreError {
    failure.downcast().map_or_else(
        |cause: Failure| StoreError::backend(format!("{doing} in {place}"), cause),
        |error| *error,
    )
}

/// Counted for each entry beside its key and value, so that a quota also bounds their number.
fn entry_bytes(key: &str, value: Option<&[u8]>) -> i64 {
    const EACH: usize = 32;
    value.map_or(0, |value| (EACH + key.len() + value.len()) as i64)
}

/// The steps that a store of version `found` has yet to take.
fn steps_left<'a>(migrations: &'a [&'a str], found: u32) -> Result<&'a [&'a str], StoreError> {
    migrations.get(found as usize..).ok_or_else(|| StoreError::TooNew {
        what: "the store".to_owned(),
        found,
        known: migrations.len() as u32,
    })
}
