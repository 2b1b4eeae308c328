//! Owning a session, adding to it and reading it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::FutureExt;
use host_core::{Durability, Event, Journal, Json, SessionId, StoreError};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_postgres::Row;

use super::database::{Database, LONGEST_OUTAGE, PATIENCE, PAUSE, Parameters};
use crate::Failure;
use crate::rows::{Batch, EventRow, Summary};

/// A claim of this node's that it no longer holds is free, although its release may be on its way.
const CLAIM: &str = "
    INSERT INTO sessions (id, owner) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET owner = $2
        WHERE sessions.owner IS NULL OR split_part(sessions.owner, '/', 1) = split_part($2, '/', 1) OR NOT is_held(sessions.owner)
    RETURNING key, length";
const RELEASE: &str = "
    WITH unused AS (DELETE FROM sessions WHERE id = $1 AND owner = $2 AND length = 0)
    UPDATE sessions SET owner = NULL, is_followed = is_followed AND status IN ('queued', 'running') WHERE id = $1 AND owner = $2 AND length > 0";
const APPEND: &str = "SELECT append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)";
const EVENTS: &str = "
    SELECT sequence, version, time, path, kind, blobs FROM events
        WHERE session = (SELECT key FROM sessions WHERE id = $1) AND sequence >= $2 ORDER BY sequence";

/// What this process holds.
#[derive(Default)]
pub(super) struct Claims {
    count: AtomicU64,
    held: Mutex<(HashSet<SessionId>, Vec<JoinHandle<()>>)>,
}

struct PostgresJournal {
    database: Database,
    claims: Arc<Claims>,
    session: SessionId,
    key: i64,
    owner: String,
}

impl Claims {
    pub(super) async fn claim(
        self: &Arc<Self>,
        database: &Database,
        node: &str,
        session: &SessionId,
    ) -> Result<(Box<dyn Journal>, Vec<Event>), Failure> {
        if !self.held().0.insert(session.clone()) {
            return Err(StoreError::Owned(session.clone()).into());
        }
        let owner = format!("{node}/{}", self.count.fetch_add(1, Ordering::Relaxed));
        let mut journal = PostgresJournal {
            database: database.clone(),
            claims: Arc::clone(self),
            session: session.clone(),
            key: 0,
            owner,
        };
        // A task of its own, so that a caller who gives up cannot have the release overtake the claim.
        let claiming = tokio::spawn(async move {
            let taken =
                journal.database.rows(CLAIM, &[&journal.session.as_str(), &journal.owner]).await;
            // One whose answer was lost may yet land, after its release.
            let taken = taken.inspect_err(|_| {
                let release = journal.release();
                tokio::spawn(sleep(PATIENCE).then(|()| release));
            })?;
            let taken = taken.first().ok_or_else(|| StoreError::Owned(journal.session.clone()))?;
            journal.key = taken.try_get("key")?;
            Ok::<_, Failure>((journal, taken.try_get::<_, i64>("length")?))
        });
        let (journal, length) = claiming.await??;
        Ok((
            Box::new(journal),
            if length == 0 { Vec::new() } else { read(database, session, 0).await? },
        ))
    }

    /// Waits for the releases that are on their way.
    pub(super) async fn settle(&self) {
        let releases = std::mem::take(&mut self.held().1);
        futures::future::join_all(releases).await;
    }

    fn held(&self) -> MutexGuard<'_, (HashSet<SessionId>, Vec<JoinHandle<()>>)> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn read(
    database: &Database,
    session: &SessionId,
    from: u64,
) -> Result<Vec<Event>, Failure> {
    let row = |row: &Row| -> Result<_, Failure> {
        Ok(EventRow {
            sequence: row.try_get(0)?,
            version: row.try_get(1)?,
            time: row.try_get(2)?,
            path: row.try_get(3)?,
            kind: row.try_get(4)?,
            blobs: row.try_get(5)?,
        })
    };
    let rows = database
        .rows(EVENTS, &[&session.as_str(), &i64::try_from(from).unwrap_or(i64::MAX)])
        .await?;
    let (rows, mut digests, mut values) =
        (rows.iter().map(row).collect::<Result<Vec<_>, _>>()?, BTreeSet::new(), BTreeMap::new());
    for row in &rows {
        digests.extend(row.blobs()?.into_iter().map(|(_, digest)| digest));
    }
    if !digests.is_empty() {
        for blob in database
            .rows(
                "SELECT digest, json FROM blobs WHERE digest = ANY ($1)",
                &[&Vec::from_iter(digests)],
            )
            .await?
        {
            values.insert(blob.try_get(0)?, Json::from_text(blob.try_get(1)?)?);
        }
    }
    rows.iter().map(|row| row.event(session, &values)).collect()
}

impl PostgresJournal {
    /// Tries until it is done, since the node's lease would hold the session for good.
    fn release(&self) -> impl Future<Output = ()> + use<> {
        let (database, session, owner) =
            (self.database.clone(), self.session.clone(), self.owner.clone());
        async move {
            while database.rows(RELEASE, &[&session.as_str(), &owner]).await.is_err() {
                sleep(PAUSE).await;
            }
        }
    }
    async fn write(&self, events: &[Event]) -> Result<(), Failure> {
        let Batch { rows, values, tokens, summary } = Batch::of(events)?;
        let (
            Some(first),
            Summary { status, updated, started, user, subject, release, title, queue },
        ) = (rows.first(), summary)
        else {
            return Ok(());
        };
        let (times, paths, kinds, blobs): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            rows.iter().map(|row| (row.time, &row.path, &row.kind, &row.blobs)).collect();
        let (digests, texts): (Vec<_>, Vec<_>) =
            values.iter().map(|(digest, value)| (digest, value.as_str())).collect();
        let (began, mut is_repeat) = (Instant::now(), false);
        loop {
            let parameters: &Parameters<'_> = &[
                &self.key,
                &self.owner,
                &first.sequence,
                &is_repeat,
                &tokens,
                &first.version,
                &times,
                &paths,
                &kinds,
                &blobs,
                &digests,
                &texts,
                &status,
                &updated,
                &started,
                &user,
                &subject,
                &release,
                &title,
                &queue,
            ];
            match self.database.rows(APPEND, parameters).await {
                Ok(rows) if rows.first().is_some_and(|row| row.get(0)) => return Ok(()),
                Ok(_) => return Err(StoreError::Lost(self.session.clone()).into()),
                Err(failure) if began.elapsed() > LONGEST_OUTAGE => return Err(failure),
                Err(_) => sleep(PAUSE).await,
            }
            is_repeat = true;
        }
    }
}

#[async_trait]
impl Journal for PostgresJournal {
    async fn append(&self, events: Arc<[Event]>, _: Durability) -> Result<(), StoreError> {
        self.write(&events)
            .await
            .map_err(|failure| self.database.explain("write the journal", failure))
    }
}

impl Drop for PostgresJournal {
    fn drop(&mut self) {
        // With no runtime left, the lease runs out.
        let release = self.release();
        let (held, releases) = &mut *self.claims.held();
        held.remove(&self.session);
        releases.retain(|release| !release.is_finished());
        releases
            .extend(tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(release)));
    }
}
