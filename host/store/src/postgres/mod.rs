//! A store that any number of nodes share. The database does the coordinating.

mod database;
mod index;
mod journal;
mod key_value;
mod lease;
mod moving;
mod schema;

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use host_core::{
    AuditRecord, Cluster, Digest, Event, Index, Journal, Notice, SessionFilter, SessionId,
    SessionSummary, Store, StoreError, UserName, text,
};
use host_net::postgres::Server;
use jiff::Timestamp;
use tokio::sync::broadcast;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use self::database::{CONNECT_TIMEOUT, Database};
use self::journal::Claims;
use self::lease::Lease;
pub use self::moving::Moved;
use crate::Failure;
use crate::audit::{self, AuditQueue};
use crate::rows::{self, ENDED, Parameter};

/// For a lease that is stale only because this process has been busy.
const MOMENT: Duration = Duration::from_millis(500);

pub struct PostgresStore {
    database: Database,
    lease: Lease,
    claims: Arc<Claims>,
    unwritten: Arc<AuditQueue>,
}

impl PostgresStore {
    pub async fn open(server: Server) -> Result<Self, StoreError> {
        let place = server.to_string();
        let open = async {
            let database = Database::new(server)?;
            schema::migrate(&mut database.connection().await?).await?;
            let lease = Lease::take(Arc::clone(&database.server));
            lease.name(CONNECT_TIMEOUT * 3).await?;
            Ok(Self {
                unwritten: AuditQueue::new(database.clone()),
                claims: Arc::default(),
                lease,
                database,
            })
        };
        open.await.map_err(|failure| crate::explain("open the store", place, failure))
    }

    async fn prune_before(&self, before: i64) -> Result<usize, Failure> {
        let prune = format!(
            "SET LOCAL statement_timeout = 0;
            WITH old AS (DELETE FROM sessions WHERE key IN (SELECT key FROM sessions WHERE {} AND NOT is_held(owner) FOR UPDATE SKIP LOCKED) RETURNING key),
                gone AS (DELETE FROM events WHERE session IN (SELECT key FROM old))
                SELECT key FROM old;
            DELETE FROM audit WHERE time < {before};
            DELETE FROM spending WHERE day < {before} / 86400000000;
            DELETE FROM blobs WHERE used < now() - interval '2 minutes' AND digest IN (
                SELECT digest FROM blobs EXCEPT SELECT value ->> 1 FROM events, json_array_elements(blobs::json) WHERE blobs IS NOT NULL)",
            ENDED.replace("$1", &before.to_string())
        );
        let said = self.database.connection().await?.simple_query(&prune).await?;
        Ok(said
            .iter()
            .filter(|message| matches!(message, tokio_postgres::SimpleQueryMessage::Row(_)))
            .count())
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn claim(
        &self,
        session: &SessionId,
    ) -> Result<(Box<dyn Journal>, Vec<Event>), StoreError> {
        let claim = async {
            self.claims.claim(&self.database, &self.lease.name(MOMENT).await?, session).await
        };
        claim.await.map_err(|failure| self.database.explain("open the session", failure))
    }

    async fn events(&self, session: &SessionId, from: u64) -> Result<Vec<Event>, StoreError> {
        journal::read(&self.database, session, from)
            .await
            .map_err(|failure| self.database.explain("read the session", failure))
    }

    async fn sessions(&self, filter: SessionFilter) -> Result<Vec<SessionSummary>, StoreError> {
        let ((selection, values), unowned) =
            (rows::selection(&filter), if filter.is_unowned { "NOT owned AND" } else { "" });
        let list = format!(
            "WITH live AS MATERIALIZED (SELECT name FROM nodes WHERE is_held(name))
            SELECT * FROM (SELECT *, coalesce(split_part(owner, '/', 1), '') IN (TABLE live) AS owned FROM sessions) AS sessions WHERE {unowned} {selection}"
        );
        let parameters = values.iter().map(|value| match value {
            Parameter::Text(text) => text as &(dyn ToSql + Sync),
            Parameter::Number(number) => number,
        });
        let summary = |row: &Row| {
            rows::summary(
                |column| Ok(row.try_get(column)?),
                |column| Ok(row.try_get(column)?),
                row.try_get("owned")?,
            )
        };
        self.database
            .run("list the sessions", &list, &parameters.collect::<Vec<_>>(), summary)
            .await
    }

    async fn reserve(
        &self,
        user: &UserName,
        day: i64,
        wanted: RangeInclusive<u64>,
        limit: u64,
    ) -> Result<Option<u64>, StoreError> {
        let [least, most, limit] = [*wanted.start(), *wanted.end(), limit]
            .map(|tokens| i64::try_from(tokens).unwrap_or(i64::MAX));
        let granted = |row: &Row| Ok(row.try_get::<_, Option<i64>>(0)?.map(i64::unsigned_abs));
        Ok(self
            .database
            .run(
                "reserve tokens",
                "SELECT reserve($1, $2, $3, $4, $5)",
                &[&user.as_str(), &day, &least, &most, &limit],
                granted,
            )
            .await?
            .pop()
            .flatten())
    }

    async fn charge(&self, user: &UserName, day: i64, tokens: i64) -> Result<(), StoreError> {
        self.database.await_return().await;
        self.database.execute("count tokens", rows::CHARGE, &[&user.as_str(), &day, &tokens]).await
    }

    async fn prune(&self, before: Timestamp) -> Result<usize, StoreError> {
        self.prune_before(before.as_microsecond())
            .await
            .map_err(|failure| self.database.explain("prune old sessions", failure))
    }

    async fn back_up(&self, _: &Path) -> Result<(), StoreError> {
        Err(StoreError::backend(
            "copy a store in PostgreSQL to a file",
            "use `pg_dump --schema agent_host`, which works while it is in use",
        ))
    }

    async fn audited(
        &self,
        times: Range<Timestamp>,
        limit: u32,
    ) -> Result<Vec<AuditRecord>, StoreError> {
        let (from, until, limit) =
            (times.start.as_microsecond(), times.end.as_microsecond(), i64::from(limit));
        let record = |row: &Row| {
            audit::record(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?)
        };
        self.database
            .run("read the audit log", audit::LATEST, &[&from, &until, &limit], record)
            .await
    }

    async fn index(&self, name: &str) -> Result<Arc<dyn Index>, StoreError> {
        Ok(Arc::new(index::PostgresIndex {
            database: self.database.clone(),
            library: Digest::of(name).key(),
        }))
    }

    fn audit(&self, record: AuditRecord) {
        self.unwritten.push(record);
    }

    async fn flush(&self) -> Result<(), StoreError> {
        self.lease
            .name(MOMENT)
            .await
            .map_err(|failure| self.database.explain("renew the lease", failure))?;
        // One that takes longer is made by the lease running out.
        drop(tokio::time::timeout(CONNECT_TIMEOUT, self.claims.settle()).await);
        self.unwritten.write().await
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }
}

#[async_trait]
impl Cluster for PostgresStore {
    fn notices(&self) -> broadcast::Receiver<Notice> {
        self.lease.notices.subscribe()
    }

    async fn tell(&self, notice: Notice) -> Result<(), StoreError> {
        self.database
            .execute(
                "tell the other nodes",
                "SELECT pg_notify('agent_host', $1)",
                &[&serde_json::json!(notice).to_string()],
            )
            .await
    }

    async fn cancel(&self, session: &SessionId) -> Result<(), StoreError> {
        let mark = "UPDATE sessions SET cancelled_owner = owner WHERE id = $1";
        self.database.execute("cancel the session", mark, &[&session.as_str()]).await?;
        self.tell(Notice::Cancel(session.clone())).await
    }

    async fn is_cancelled(&self, session: &SessionId) -> Result<bool, StoreError> {
        let marked = "SELECT FROM sessions WHERE id = $1 AND cancelled_owner = owner";
        Ok(!self
            .database
            .run("read the session", marked, &[&session.as_str()], |_| Ok(()))
            .await?
            .is_empty())
    }

    async fn follow(&self, session: &SessionId) -> Result<(), StoreError> {
        let follow = "UPDATE sessions SET is_followed = true WHERE id = $1 AND NOT is_followed AND status IN ('queued', 'running')";
        self.database.execute("follow the session", follow, &[&session.as_str()]).await
    }

    async fn describe(&self) -> Result<(String, bool), StoreError> {
        let facts = "SELECT current_setting('server_version'), (SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()), current_setting('fsync')::boolean";
        let describe = |row: &Row| {
            let (version, tls): (String, Option<String>) = (row.try_get(0)?, row.try_get(1)?);
            let facts = [
                format!("PostgreSQL {version}"),
                tls.unwrap_or_else(|| "no TLS".to_owned()),
                format!("format {}", schema::MIGRATIONS.len()),
            ];
            Ok((format!("{}: {}", self.database.server, text::list(facts)), row.try_get(2)?))
        };
        Ok(self
            .database
            .run("ask for its settings", facts, &[], describe)
            .await?
            .pop()
            .unwrap_or_default())
    }
}
