//! A store in one folder.

mod database;
mod events;
mod index;
mod key_value;
mod owner;
mod schema;
mod sessions;
mod spending;

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use host_core::{
    AuditRecord, Digest, Durability, Event, Index, Journal, SessionFilter, SessionId,
    SessionSummary, Size, Store, StoreError, UserName,
};
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use tokio::sync::OnceCell;

use self::database::{Database, explain};
use self::index::SqliteIndex;
use self::owner::Owner;
use crate::audit::{self, AuditQueue, AuditRow, AuditTable};

/// Any number of processes on one machine can share it.
pub struct SqliteStore {
    database: Database,
    indexes: PathBuf,
    owners: PathBuf,
    /// Made at the first claim, which most commands never reach.
    owner: OnceCell<Arc<Owner>>,
    claims: AtomicU64,
    unwritten: Arc<AuditQueue>,
}

impl SqliteStore {
    pub fn open(state_dir: &Path) -> Result<Self, StoreError> {
        let path = Self::file(state_dir);
        let database = Database::open(&path, schema::MIGRATIONS, Size::kibibytes(256))
            .map_err(|failure| explain("open the store", &path, failure))?;
        Ok(Self {
            indexes: state_dir.join("indexes"),
            owners: state_dir.join("owners"),
            owner: OnceCell::new(),
            claims: AtomicU64::new(0),
            unwritten: AuditQueue::new(database.clone()),
            database,
        })
    }

    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("host.db")
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn claim(
        &self,
        session: &SessionId,
    ) -> Result<(Box<dyn Journal>, Vec<Event>), StoreError> {
        let owner =
            self.owner.get_or_try_init(async || Owner::new(&self.owners).map(Arc::new)).await;
        let owner = owner.map_err(|error| explain("take a lock", &self.owners, error.into()))?;
        // Made first, so that the claim is given up even if this future is dropped.
        let mut journal = SqliteJournal {
            database: self.database.clone(),
            session: session.clone(),
            key: 0,
            claim: format!("{}/{}", owner.name, self.claims.fetch_add(1, Ordering::Relaxed)).into(),
            owner: Arc::clone(owner),
        };
        let (session, claim, owners) =
            (session.clone(), Arc::clone(&journal.claim), self.owners.clone());
        let take = move |connection: &Connection| {
            let (key, holder): (i64, Option<String>) = connection
                .prepare_cached(
                    "INSERT INTO sessions (id) VALUES (?) ON CONFLICT DO UPDATE SET id = id RETURNING key, owner",
                )?
                .query_one([session.as_str()], |row| row.try_into())?;
            if sessions::process(holder.as_deref())
                .map_or(Ok(false), |process| Owner::is_alive(&owners, process))?
            {
                return Err(StoreError::Owned(session).into());
            }
            connection
                .prepare_cached("UPDATE sessions SET owner = ? WHERE key = ?")?
                .execute(params![&*claim, key])?;
            Ok((key, events::read(connection, &session, 0)?))
        };
        let (key, events) =
            self.database.run("open the session", Some(Durability::Written), take).await?;
        journal.key = key;
        Ok((Box::new(journal), events))
    }

    async fn events(&self, session: &SessionId, from: u64) -> Result<Vec<Event>, StoreError> {
        let session = session.clone();
        self.database
            .run("read the session", None, move |connection| {
                events::read(connection, &session, from)
            })
            .await
    }

    async fn sessions(&self, filter: SessionFilter) -> Result<Vec<SessionSummary>, StoreError> {
        let owners = self.owners.clone();
        self.database
            .run("list the sessions", None, move |connection| {
                sessions::list(connection, &owners, &filter)
            })
            .await
    }

    async fn reserve(
        &self,
        user: &UserName,
        day: i64,
        wanted: RangeInclusive<u64>,
        limit: u64,
    ) -> Result<Option<u64>, StoreError> {
        let user = user.clone();
        let reserve =
            move |connection: &Connection| spending::reserve(connection, &user, day, wanted, limit);
        self.database.run("reserve tokens", Some(Durability::Written), reserve).await
    }

    async fn charge(&self, user: &UserName, day: i64, tokens: i64) -> Result<(), StoreError> {
        let user = user.clone();
        self.database
            .run("count tokens", Some(Durability::Written), move |connection| {
                spending::charge(connection, &user, day, tokens)
            })
            .await
    }

    async fn prune(&self, before: Timestamp) -> Result<usize, StoreError> {
        let owners = self.owners.clone();
        self.database
            .run("prune old sessions", Some(Durability::Written), move |connection| {
                sessions::prune(connection, &owners, before)
            })
            .await
    }

    async fn back_up(&self, to: &Path) -> Result<(), StoreError> {
        self.flush().await?;
        let (database, to) = (self.database.clone(), to.to_owned());
        let copy = move || {
            database.copy_to(&to).map_err(|failure| explain("write the backup", &to, failure))
        };
        tokio::task::spawn_blocking(copy)
            .await
            .map_err(|crash| StoreError::backend("write the backup", crash))?
    }

    async fn audited(
        &self,
        times: Range<Timestamp>,
        limit: u32,
    ) -> Result<Vec<AuditRecord>, StoreError> {
        let list = move |connection: &Connection| {
            let mut query = connection.prepare_cached(audit::LATEST)?;
            let record = |row: &Row<'_>| {
                audit::record(
                    row.get(0)?,
                    row.get_ref(1)?.as_str()?,
                    row.get_ref(2)?.as_str()?,
                    row.get(3)?,
                )
            };
            query
                .query_and_then(
                    params![times.start.as_microsecond(), times.end.as_microsecond(), limit],
                    record,
                )?
                .collect()
        };
        self.database.run("read the audit log", None, list).await
    }

    async fn index(&self, name: &str) -> Result<Arc<dyn Index>, StoreError> {
        let path = self.indexes.join(Digest::of(name).key()).with_extension("db");
        let open = move || {
            Database::open(&path, index::MIGRATIONS, Size::mebibytes(2))
                .map_err(|failure| explain("open the index", &path, failure))
        };
        let opened = tokio::task::spawn_blocking(open)
            .await
            .map_err(|crash| StoreError::backend("open the index", crash))?;
        Ok(Arc::new(SqliteIndex(opened?)))
    }

    fn audit(&self, record: AuditRecord) {
        self.unwritten.push(record);
    }

    async fn flush(&self) -> Result<(), StoreError> {
        self.unwritten.write().await
    }
}

/// With no rows, it still waits for what is queued before it.
#[async_trait]
impl AuditTable for Database {
    async fn insert(
        &self,
        rows: Vec<AuditRow>,
        writes: Option<Durability>,
    ) -> Result<(), StoreError> {
        let insert = move |connection: &Connection| {
            let mut insert = connection.prepare_cached("INSERT INTO audit VALUES (?, ?, ?, ?)")?;
            Ok(rows.into_iter().try_for_each(|row| insert.execute(row).map(drop))?)
        };
        self.run("write the audit log", writes, insert).await
    }
}

struct SqliteJournal {
    database: Database,
    session: SessionId,
    key: i64,
    /// The owning process's name, a slash, and a number that is new for each claim.
    claim: Arc<str>,
    owner: Arc<Owner>,
}

#[async_trait]
impl Journal for SqliteJournal {
    async fn append(&self, events: Arc<[Event]>, durability: Durability) -> Result<(), StoreError> {
        let (key, claim) = (self.key, Arc::clone(&self.claim));
        let append =
            move |connection: &Connection| events::append(connection, key, &claim, &events);
        // The store has the only other handle on the owner.
        match (durability, Arc::strong_count(&self.owner)) {
            (Durability::Written, ..=2) => {
                self.database.write_alone("write the journal", append).await
            }
            _ => self.database.run("write the journal", Some(durability), append).await,
        }
    }
}

impl Drop for SqliteJournal {
    fn drop(&mut self) {
        let (session, claim) = (self.session.clone(), Arc::clone(&self.claim));
        let release = move |connection: &Connection| {
            for statement in [
                "DELETE FROM sessions WHERE id = ? AND owner = ? AND length = 0",
                "UPDATE sessions SET owner = NULL WHERE id = ? AND owner = ?",
            ] {
                connection.prepare_cached(statement)?.execute([session.as_str(), &claim])?;
            }
            Ok(())
        };
        // Queued ahead of this process's next claim. If it fails, the session is free when the process ends.
        drop(self.database.run("release the session", Some(Durability::Written), release));
    }
}
