//! A pool of connections, on which each statement is a transaction of its own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use host_core::{Durability, StoreError};
use host_net::postgres::Server;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use crate::audit::{AuditRow, AuditTable};
use crate::{Failure, explain};

const CONNECTIONS: usize = 10;
/// Above the server's own limit on a statement, for a server that has stopped answering.
pub(super) const PATIENCE: Duration = Duration::from_secs(35);
/// How long a write waits for a database that is away. Its session is then taken up as after a crash.
pub(super) const LONGEST_OUTAGE: Duration = Duration::from_secs(30);
pub(super) const PAUSE: Duration = Duration::from_millis(200);
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Every commit is waited for, since what a client has seen of a session must never be taken back.
const SETTINGS: &str = r"-c search_path=agent_host -c synchronous_commit=on -c default_transaction_isolation=read\ committed
    -c statement_timeout=30s -c idle_in_transaction_session_timeout=30s -c client_min_messages=warning";

pub(super) type Parameters<'a> = [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub(super) struct Database {
    pool: Pool,
    pub(super) server: Arc<Server>,
}

impl Database {
    pub(super) fn new(mut server: Server) -> Result<Self, Failure> {
        let options = format!("{} {SETTINGS}", server.config.get_options().unwrap_or_default());
        server
            .config
            .options(options)
            .application_name("agent-host")
            .target_session_attrs(TargetSessionAttrs::ReadWrite);
        server.config.connect_timeout(CONNECT_TIMEOUT).tcp_user_timeout(Duration::from_secs(10));
        let pool = Pool::builder(Manager::new(server.config.clone(), server.tls()?))
            .max_size(CONNECTIONS)
            .build()?;
        Ok(Self { pool, server: server.into() })
    }

    pub(super) async fn connection(&self) -> Result<Object, Failure> {
        let began = Instant::now();
        loop {
            match timeout(PATIENCE, self.pool.get()).await.map_err(|_| "it does not answer")? {
                // One of the pool's own will be free soon.
                Err(PoolError::Backend(error))
                    if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS)
                        && began.elapsed() < LONGEST_OUTAGE =>
                {
                    sleep(PAUSE).await;
                }
                Err(PoolError::Backend(error)) => return Err(error.into()),
                connection => return Ok(connection?),
            }
        }
    }

    /// Waits out an outage, before a statement that must not be sent twice.
    pub(super) async fn await_return(&self) {
        let began = Instant::now();
        while self.connection().await.is_err() && began.elapsed() < LONGEST_OUTAGE {
            sleep(PAUSE).await;
        }
    }

    pub(super) async fn rows(
        &self,
        statement: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let client = self.connection().await?;
        let query =
            async { client.query(&client.prepare_cached(statement).await?, parameters).await };
        let Ok(rows) = timeout(PATIENCE, query).await else {
            drop(Object::take(client));
            return Err("it does not answer".into());
        };
        Ok(rows?)
    }

    /// Runs one statement, and reads each of its rows.
    pub(super) async fn run<T>(
        &self,
        doing: &str,
        statement: &str,
        parameters: &Parameters<'_>,
        read: impl FnMut(&Row) -> Result<T, Failure>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.rows(statement, parameters).await;
        rows.and_then(|rows| rows.iter().map(read).collect())
            .map_err(|failure| self.explain(doing, failure))
    }

    pub(super) async fn execute(
        &self,
        doing: &str,
        statement: &str,
        parameters: &Parameters<'_>,
    ) -> Result<(), StoreError> {
        self.run(doing, statement, parameters, |_| Ok(())).await.map(drop)
    }

    pub(super) fn explain(&self, doing: &str, failure: Failure) -> StoreError {
        explain(doing, &self.server, failure)
    }
}

#[async_trait]
impl AuditTable for Database {
    async fn insert(&self, rows: Vec<AuditRow>, _: Option<Durability>) -> Result<(), StoreError> {
        if rows.is_empty() {
            return Ok(());
        }
        let (versions, times, users, acts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            rows.into_iter().collect();
        let insert = "INSERT INTO audit SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[])";
        self.execute("write the audit log", insert, &[&versions, &times, &users, &acts]).await
    }
}
