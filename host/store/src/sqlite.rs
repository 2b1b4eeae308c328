use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use host_core::{
    AuditRecord, Digest, Durability, Event, FORMAT_VERSION, Index, Journal, SessionId,
    SessionSummary, Store, StoreError,
};
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use tokio::sync::OnceCell;

use crate::database::{Database, Failure, explain};
use crate::events;
use crate::index::{self, SqliteIndex};
use crate::owner::Owner;

/// How long an audit record waits for others to share its write.
const AUDIT_DELAY: Duration = Duration::from_millis(200);

/// A store in one folder, which any number of processes on one machine can share.
pub struct SqliteStore {
    pub(crate) database: Database,
    indexes: PathBuf,
    owners: PathBuf,
    /// Made at the first claim, which most commands never reach.
    owner: OnceCell<Arc<Owner>>,
    claims: AtomicU64,
    unwritten: AuditQueue,
}

impl SqliteStore {
    pub fn open(state_dir: &Path) -> Result<Self, StoreError> {
        let path = state_dir.join("host.db");
        Ok(Self {
            indexes: state_dir.join("indexes"),
            database: Database::open(&path, crate::schema::MIGRATIONS)
                .map_err(|failure| explain("open the store", &path, failure))?,
            owners: state_dir.join("owners"),
            owner: OnceCell::new(),
            claims: AtomicU64::new(0),
            unwritten: AuditQueue::default(),
        })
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
            _owner: Arc::clone(owner),
        };
        let (session, claim, owners) =
            (session.clone(), Arc::clone(&journal.claim), self.owners.clone());
        let take = move |connection: &Connection| {
            let (key, holder): (i64, Option<String>) = connection
                .prepare_cached(
                    "INSERT INTO sessions (id) VALUES (?) ON CONFLICT DO UPDATE SET id = id RETURNING key, owner",
                )?
                .query_one([session.as_str()], |row| row.try_into())?;
            if is_held(&owners, holder.as_deref())? {
                return Err(StoreError::Owned(session).into());
            }
            connection
                .prepare_cached("UPDATE sessions SET owner = ? WHERE key = ?")?
                .execute(params![&*claim, key])?;
            Ok((key, events::read(connection, &session)?))
        };
        let (key, events) =
            self.database.run("open the session", Some(Durability::Written), take).await?;
        journal.key = key;
        Ok((Box::new(journal), events))
    }

    async fn events(&self, session: &SessionId) -> Result<Vec<Event>, StoreError> {
        let session = session.clone();
        self.database
            .run("read the session", None, move |connection| events::read(connection, &session))
            .await
    }

    async fn sessions(&self, limit: u32) -> Result<Vec<SessionSummary>, StoreError> {
        let owners = self.owners.clone();
        let list = move |connection: &Connection| {
            let query =
                "SELECT * FROM sessions WHERE updated IS NOT NULL ORDER BY updated DESC LIMIT ?";
            connection
                .prepare(query)?
                .query_and_then([limit], |row| summary(&owners, row))?
                .collect()
        };
        self.database.run("list the sessions", None, list).await
    }

    async fn index(&self, name: &str) -> Result<Arc<dyn Index>, StoreError> {
        let path = self.indexes.join(Digest::of(name).key()).with_extension("db");
        let open = move || {
            Database::open(&path, index::MIGRATIONS)
                .map_err(|failure| explain("open the index", &path, failure))
        };
        let opened = tokio::task::spawn_blocking(open)
            .await
            .map_err(|crash| StoreError::backend("open the index", crash))?;
        Ok(Arc::new(SqliteIndex(opened?)))
    }

    fn audit(&self, record: AuditRecord) {
        let mut unwritten = self.unwritten.lock();
        unwritten.push(record);
        if unwritten.len() == 1 {
            let (queue, database) = (self.unwritten.clone(), self.database.clone());
            tokio::spawn(async move {
                // What fails stays queued, and `flush` reports why.
                loop {
                    tokio::time::sleep(AUDIT_DELAY).await;
                    if queue.write(&database).await.is_ok() {
                        break;
                    }
                }
            });
        }
    }

    async fn flush(&self) -> Result<(), StoreError> {
        self.unwritten.write(&self.database).await
    }
}

#[derive(Clone, Default)]
struct AuditQueue(Arc<Mutex<Vec<AuditRecord>>>);

impl AuditQueue {
    fn lock(&self) -> MutexGuard<'_, Vec<AuditRecord>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn write(&self, database: &Database) -> Result<(), StoreError> {
        let records = Arc::new(std::mem::take(&mut *self.lock()));
        let (batch, writes) =
            (Arc::clone(&records), (!records.is_empty()).then_some(Durability::Written));
        let insert = move |connection: &Connection| {
            let mut insert = connection.prepare_cached("INSERT INTO audit VALUES (?, ?, ?, ?)")?;
            for AuditRecord { time, user, act } in batch.iter() {
                let act = serde_json::to_string(act)?;
                insert.execute(params![
                    FORMAT_VERSION,
                    time.as_microsecond(),
                    user.as_str(),
                    act
                ])?;
            }
            Ok(())
        };
        let written = database.run("write the audit log", writes, insert).await;
        written.inspect_err(|_| drop(self.lock().splice(..0, records.iter().cloned())))
    }
}

struct SqliteJournal {
    database: Database,
    session: SessionId,
    key: i64,
    /// The owning process's name, a slash, and a number that is new for each claim.
    claim: Arc<str>,
    _owner: Arc<Owner>,
}

#[async_trait]
impl Journal for SqliteJournal {
    async fn append(&self, events: Arc<[Event]>, durability: Durability) -> Result<(), StoreError> {
        let (key, claim) = (self.key, Arc::clone(&self.claim));
        let append =
            move |connection: &Connection| events::append(connection, key, &claim, &events);
        self.database.run("write the journal", Some(durability), append).await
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

fn is_held(owners: &Path, claim: Option<&str>) -> Result<bool, Failure> {
    match claim.and_then(|claim| claim.split_once('/')) {
        Some((process, _)) => Ok(Owner::is_alive(owners, process)?),
        None => Ok(false),
    }
}

fn summary(owners: &Path, row: &Row<'_>) -> Result<SessionSummary, Failure> {
    let text = |column| row.get::<_, String>(column);
    Ok(SessionSummary {
        session: text("id")?.parse()?,
        status: serde_json::from_value(text("status")?.into())?,
        owned: is_held(owners, row.get_ref("owner")?.as_str_or_null()?)?,
        user: text("user")?.parse()?,
        subject: text("subject")?,
        title: row.get::<_, Option<String>>("title")?.unwrap_or_default(),
        tokens: row.get::<_, i64>("tokens")?.try_into()?,
        started: Timestamp::from_microsecond(row.get("started")?)?,
        updated: Timestamp::from_microsecond(row.get("updated")?)?,
    })
}

#[cfg(test)]
mod tests;
