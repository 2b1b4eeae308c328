use async_trait::async_trait;
use host_core::{KeyValue, Size, StoreError};

use super::PostgresStore;

#[async_trait]
impl KeyValue for PostgresStore {
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let get = "SELECT value FROM entries WHERE space = $1 AND sha256(key) = sha256($2)";
        Ok(self
            .database
            .run("read stored data", get, &[&space, &key.as_bytes()], |row| Ok(row.try_get(0)?))
            .await?
            .pop())
    }

    async fn put(
        &self,
        space: &str,
        key: &str,
        value: Option<Vec<u8>>,
        quota: Size,
    ) -> Result<bool, StoreError> {
        let (bytes, quota) =
            (crate::entry_bytes(key, value.as_deref()), i64::try_from(quota.0).unwrap_or(i64::MAX));
        let put = "SELECT put($1, $2, $3, $4, $5)";
        Ok(self
            .database
            .run(
                "write stored data",
                put,
                &[&space, &key.as_bytes(), &value, &bytes, &quota],
                |row| Ok(row.try_get::<_, bool>(0)?),
            )
            .await?
            == [true])
    }

    async fn entries(&self, space: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let list = "SELECT key, value FROM entries WHERE space = $1 ORDER BY key";
        self.database
            .run("read stored data", list, &[&space], |row| {
                Ok((String::from_utf8(row.try_get(0)?)?, row.try_get(1)?))
            })
            .await
    }

    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>, StoreError> {
        let list = "SELECT key FROM entries WHERE space = $1 AND substring(key FOR length($2::bytea)) = $2 ORDER BY key";
        self.database
            .run("list stored data", list, &[&space, &prefix.as_bytes()], |row| {
                Ok(String::from_utf8(row.try_get(0)?)?)
            })
            .await
    }
}
