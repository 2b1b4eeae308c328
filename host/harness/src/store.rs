//! Opening, moving and closing the store.

use std::sync::Arc;

use host_core::{Fault, Store, StoreError, disk};
use host_store::{Moved, PostgresStore, SqliteStore};

use crate::{Error, Harness};

impl Harness {
    /// Opened, and migrated, at the first call.
    pub async fn store(&self) -> Result<&Arc<dyn Store>, StoreError> {
        let open = async || {
            if let Some(store) = self.shared_store().await? {
                return Ok(Arc::new(store) as Arc<dyn Store>);
            }
            let state_dir = self.config.state_dir();
            let opened = tokio::task::spawn_blocking(move || SqliteStore::open(&state_dir)).await;
            Ok(Arc::new(opened.map_err(|error| StoreError::backend("open the store", error))??)
                as Arc<dyn Store>)
        };
        self.store.get_or_try_init(open).await
    }

    async fn shared_store(&self) -> Result<Option<PostgresStore>, StoreError> {
        let Some(server) = self
            .config
            .store_server()
            .map_err(|fault| StoreError::backend("open the store", fault))?
        else {
            return Ok(None);
        };
        Box::pin(PostgresStore::open(server)).await.map(Some)
    }

    /// Copies the SQLite store in the state directory into the config's PostgreSQL, all of it or none.
    pub async fn move_store(&self) -> Result<Moved, Error> {
        let (state_dir, config) = (self.config.state_dir(), &self.config);
        let file = SqliteStore::file(&state_dir);
        file.metadata().map_err(|error| disk::unreachable_path("the store", &file, &error))?;
        let unset = || {
            Fault::new(
                "the config names no store to move to",
                "add to its top: store = \"postgres://USER@HOST/DATABASE\"",
            )
        };
        Ok(self
            .shared_store()
            .await?
            .ok_or_else(unset)?
            .take_in(&state_dir, &config.own_queue(), &config.queue())
            .await?)
    }

    /// Writes what is still queued. Call it before the process ends.
    pub async fn close(&self) -> Result<(), StoreError> {
        match self.store.get() {
            Some(store) => store.flush().await,
            None => Ok(()),
        }
    }
}
