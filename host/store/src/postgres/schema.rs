//! The tables, and the steps that bring an older store up to them.

use deadpool_postgres::Object;
use tokio_postgres::GenericClient;

use crate::{Failure, steps_left};

/// The store's format version is the number of these that it has had. Released steps never change.
pub(super) const MIGRATIONS: &[&str] = &[include_str!("1.sql")];

pub(super) async fn migrate(client: &mut Object) -> Result<(), Failure> {
    if client.query_one("SHOW server_encoding", &[]).await?.try_get::<_, &str>(0)? != "UTF8" {
        return Err("its encoding is not UTF8".into());
    }
    if steps_left(MIGRATIONS, version(&***client).await?)?.is_empty() {
        return Ok(());
    }
    let transaction = client.transaction().await?;
    transaction
        .batch_execute(
            "SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('agent_host'))",
        )
        .await?;
    // Read again under the lock, since another node may have been migrating.
    let found = version(&*transaction).await?;
    if found == 0 {
        // `IF NOT EXISTS` takes the right to create a schema, even where an administrator has made it.
        let create = "DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'agent_host') THEN CREATE SCHEMA agent_host; END IF; END $$";
        transaction
            .batch_execute(&format!("{create}; CREATE TABLE format AS SELECT 0 AS version"))
            .await?;
    }
    for step in steps_left(MIGRATIONS, found)? {
        transaction
            .batch_execute(&format!("{step}; UPDATE format SET version = version + 1"))
            .await?;
    }
    Ok(transaction.commit().await?)
}

async fn version(client: &impl GenericClient) -> Result<u32, Failure> {
    if client
        .query_opt(
            "SELECT FROM pg_tables WHERE schemaname = 'agent_host' AND tablename = 'format'",
            &[],
        )
        .await?
        .is_none()
    {
        return Ok(0);
    }
    Ok(client
        .query_one("SELECT version FROM format", &[])
        .await?
        .try_get::<_, i32>(0)?
        .try_into()?)
}
