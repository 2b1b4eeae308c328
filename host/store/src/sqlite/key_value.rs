use async_trait::async_trait;
use host_core::{Durability, KeyValue, Size, StoreError};
use rusqlite::{Connection, OptionalExtension, params};

use super::SqliteStore;

#[async_trait]
impl KeyValue for SqliteStore {
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let names = [space.to_owned(), key.to_owned()];
        let get = move |connection: &Connection| {
            let mut query = connection
                .prepare_cached("SELECT value FROM entries WHERE space = ? AND key = ?")?;
            Ok(query.query_one(names, |row| row.get(0)).optional()?)
        };
        self.database.run("read a plugin's data", None, get).await
    }

    async fn put(
        &self,
        space: &str,
        key: &str,
        value: Option<Vec<u8>>,
        quota: Size,
    ) -> Result<bool, StoreError> {
        let (space, key) = (space.to_owned(), key.to_owned());
        let put = move |connection: &Connection| {
            let (used, old): (i64, i64) = connection
                .prepare_cached(
                    "SELECT ifnull((SELECT bytes FROM spaces WHERE space = ?1), 0),
                            ifnull((SELECT bytes FROM entries WHERE space = ?1 AND key = ?2), 0)",
                )?
                .query_one([&space, &key], |row| row.try_into())?;
            let new = crate::entry_bytes(&key, value.as_deref());
            if new > old && usize::try_from(used - old + new)? > quota.0 {
                return Ok(false);
            }
            match value {
                Some(value) => connection
                    .prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?)")?
                    .execute(params![space, key, new, value])?,
                None => connection
                    .prepare_cached("DELETE FROM entries WHERE space = ? AND key = ?")?
                    .execute([&space, &key])?,
            };
            connection
                .prepare_cached("REPLACE INTO spaces VALUES (?, ?)")?
                .execute(params![space, used - old + new])?;
            Ok(true)
        };
        // Ordered before the call's result, so a crash that keeps the result keeps this too.
        self.database.run("write a plugin's data", Some(Durability::Written), put).await
    }

    async fn entries(&self, space: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let space = space.to_owned();
        let list = move |connection: &Connection| {
            let mut query = connection
                .prepare_cached("SELECT key, value FROM entries WHERE space = ? ORDER BY key")?;
            Ok(query.query_map([space], |row| row.try_into())?.collect::<Result<_, _>>()?)
        };
        self.database.run("read stored data", None, list).await
    }

    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>, StoreError> {
        let (space, prefix) = (space.to_owned(), prefix.to_owned());
        let list = move |connection: &Connection| {
            let mut query = connection.prepare_cached(
                "SELECT key FROM entries WHERE space = ? AND key >= ? ORDER BY key",
            )?;
            let keys = query.query_map([&space, &prefix], |row| row.get::<_, String>(0))?;
            Ok(keys
                .take_while(|key| key.as_ref().ok().is_none_or(|key| key.starts_with(&prefix)))
                .collect::<Result<_, _>>()?)
        };
        self.database.run("list a plugin's data", None, list).await
    }
}
