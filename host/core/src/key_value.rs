use async_trait::async_trait;

use crate::{Size, StoreError};

/// Small data that outlives a call. Each `space` is apart from every other.
#[async_trait]
pub trait KeyValue: Send + Sync {
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>, StoreError>;

    /// Stores a value, or with `None` removes one. Returns false, and changes nothing, if the space
    /// would grow past `quota`.
    async fn put(
        &self,
        space: &str,
        key: &str,
        value: Option<Vec<u8>>,
        quota: Size,
    ) -> Result<bool, StoreError>;

    /// All of a space, in the order of its keys.
    async fn entries(&self, space: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError>;

    /// In order.
    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>, StoreError>;
}
