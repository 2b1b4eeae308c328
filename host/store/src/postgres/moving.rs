//! Copies a SQLite store into an empty one, row by row and in one transaction.

use std::collections::BTreeMap;
use std::path::Path;
use std::pin::pin;

use deadpool_postgres::Transaction;
use host_core::{SessionFilter, Store, StoreError};
use rusqlite::types::ValueRef;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{ToSql, Type};

use super::PostgresStore;
use crate::{Failure, SqliteStore};

const TABLES: [(&str, &str); 7] = [
    (
        "sessions",
        "key, id, length, status, \"user\", subject, title, tokens, started, updated, queue, release",
    ),
    ("events", "session, sequence, version, time, path, kind, blobs"),
    ("blobs", "digest, json"),
    ("entries", "space, key, bytes, value"),
    ("spaces", "space, bytes"),
    ("audit", "version, time, \"user\", act"),
    ("spending", "\"user\", day, tokens"),
];

/// How many rows, by table.
pub type Moved = BTreeMap<&'static str, u64>;

impl PostgresStore {
    /// The SQLite store is left as it is. `old` is the name that a set-up had there, and `new` the one that it has here.
    pub async fn take_in(
        &self,
        state_dir: &Path,
        old: &str,
        new: &str,
    ) -> Result<Moved, StoreError> {
        let sessions =
            SqliteStore::open(state_dir)?.sessions(SessionFilter::latest(u32::MAX)).await?;
        if let Some(running) = sessions.into_iter().find(|session| session.owned) {
            return Err(StoreError::Owned(running.session));
        }
        self.copy(&SqliteStore::file(state_dir), old, new)
            .await
            .map_err(|failure| self.database.explain("put the store", failure))
    }

    async fn copy(&self, file: &Path, old: &str, new: &str) -> Result<Moved, Failure> {
        let (mut from, mut to) =
            (rusqlite::Connection::open(file)?, self.database.connection().await?);
        // No other process writes to either meanwhile.
        let (from, to) = (
            from.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?,
            to.transaction().await?,
        );
        to.batch_execute(
            "SET LOCAL statement_timeout = 0; LOCK sessions, entries IN EXCLUSIVE MODE",
        )
        .await?;
        if to
            .query_opt(
                "SELECT WHERE EXISTS (SELECT FROM events) OR EXISTS (SELECT FROM entries)",
                &[],
            )
            .await?
            .is_some()
        {
            return Err("it is in use already: only an empty store takes another in".into());
        }
        to.batch_execute("DELETE FROM sessions; DELETE FROM spaces; DELETE FROM spending").await?;
        let mut moved = Moved::new();
        for (table, columns) in TABLES {
            moved.insert(table, copy_table(&from, &to, table, columns).await?);
        }
        to.execute(
            "SELECT setval(pg_get_serial_sequence('sessions', 'key'), max(key)) FROM sessions",
            &[],
        )
        .await?;
        to.execute("UPDATE sessions SET queue = $2 WHERE queue = $1", &[&old, &new]).await?;
        // A space that belongs to one set-up is a JSON list that ends with its name.
        let [old, new] = [old, new].map(|name| format!(",{}]", serde_json::Value::from(name)));
        for table in ["entries", "spaces"] {
            to.execute(
                &format!(
                    "UPDATE {table} SET space = replace(space, $1, $2) WHERE strpos(space, $1) > 0"
                ),
                &[&old, &new],
            )
            .await?;
        }
        to.commit().await?;
        Ok(moved)
    }
}

async fn copy_table(
    from: &rusqlite::Connection,
    to: &Transaction<'_>,
    table: &str,
    columns: &str,
) -> Result<u64, Failure> {
    let select = format!("SELECT {columns} FROM {table}");
    let types: Vec<_> =
        to.prepare(&select).await?.columns().iter().map(|column| column.type_().clone()).collect();
    let mut writer = pin!(BinaryCopyInWriter::new(
        to.copy_in(&format!("COPY {table} ({columns}) FROM STDIN BINARY")).await?,
        &types
    ));
    let mut query = from.prepare(&select)?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let cells = types
            .iter()
            .enumerate()
            .map(|(index, kind)| cell(row.get_ref(index)?, kind))
            .collect::<Result<Vec<_>, _>>()?;
        writer.as_mut().write_raw(cells).await?;
    }
    Ok(writer.finish().await?)
}

fn cell(value: ValueRef<'_>, kind: &Type) -> Result<Box<dyn ToSql + Sync>, Failure> {
    Ok(match *kind {
        Type::INT8 => Box::new(value.as_i64_or_null()?),
        Type::BYTEA => Box::new(value.as_bytes()?.to_vec()),
        // Only a session's title can hold a NUL, which its first event keeps.
        _ => Box::new(value.as_str_or_null()?.map(|text| text.replace('\0', " "))),
    })
}
