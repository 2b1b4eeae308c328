//! Where events are kept.

use std::error::Error;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Event, EventPath, HOST, PluginName, ReleaseName, SessionId, Status, ToolName, UserName,
};

#[async_trait]
pub trait Store: crate::KeyValue {
    /// Makes the caller the session's only owner until the journal is dropped or the process dies.
    /// The session need not exist yet. Returns its events so far.
    async fn claim(
        &self,
        session: &SessionId,
    ) -> Result<(Box<dyn Journal>, Vec<Event>), StoreError>;

    /// A session's events in order, from that sequence number; none if there is no such session.
    async fn events(&self, session: &SessionId, from: u64) -> Result<Vec<Event>, StoreError>;

    /// From the one whose status changed last.
    async fn sessions(&self, filter: SessionFilter) -> Result<Vec<SessionSummary>, StoreError>;

    /// Counts as spent on that day the most of `wanted` that stays within `limit`, if any does.
    async fn reserve(
        &self,
        user: &UserName,
        day: i64,
        wanted: RangeInclusive<u64>,
        limit: u64,
    ) -> Result<Option<u64>, StoreError>;

    /// Corrects what is counted as spent.
    async fn charge(&self, user: &UserName, day: i64, tokens: i64) -> Result<(), StoreError>;

    /// Deletes what ended before that time, and gives the number of sessions.
    async fn prune(&self, before: Timestamp) -> Result<usize, StoreError>;

    /// Copies the store, while it is in use, to a file that does not exist yet.
    async fn back_up(&self, to: &std::path::Path) -> Result<(), StoreError>;

    /// From the newest.
    async fn audited(
        &self,
        times: Range<Timestamp>,
        limit: u32,
    ) -> Result<Vec<AuditRecord>, StoreError>;

    /// Opens the index of this name, which is empty at first.
    async fn index(&self, name: &str) -> Result<Arc<dyn crate::Index>, StoreError>;

    /// Queues a record for the next batch, without waiting for it.
    fn audit(&self, record: AuditRecord);

    /// Waits until every queued record is written.
    async fn flush(&self) -> Result<(), StoreError>;

    /// The other nodes, where machines can share the store.
    fn cluster(&self) -> Option<&dyn crate::Cluster> {
        None
    }

    /// Sets or removes one of the host's own entries, with a record of who did, so that both survive a power cut.
    async fn put_audited(
        &self,
        space: &str,
        key: &str,
        value: Option<serde_json::Value>,
        room: crate::Size,
        record: AuditRecord,
    ) -> Result<(), StoreError> {
        if !self.put(space, key, value.map(|value| value.to_string().into()), room).await? {
            return Err(StoreError::backend(
                format!("add to {space}"),
                format!("it may take {room}"),
            ));
        }
        self.audit(record);
        self.flush().await
    }
}

/// The right to add to one session.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Stores all of the events or none. Fails unless the first one's sequence number is the next
    /// and the caller still owns the session.
    async fn append(&self, events: Arc<[Event]>, durability: Durability) -> Result<(), StoreError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// Survives the death of the process.
    Written,
    /// Survives a power cut, as does everything before it.
    Synced,
}

#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    pub session: Option<SessionId>,
    pub user: Option<UserName>,
    pub status: Option<Status>,
    /// See [`crate::EventKind::Queued`].
    pub queue: Option<String>,
    pub release: Option<ReleaseName>,
    /// Leaves out those on another set-up's releases, where a store has several set-ups.
    pub set_up: Option<String>,
    /// Only those that no live process owns.
    pub is_unowned: bool,
    /// Of the last change of status.
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    pub limit: u32,
}

impl SessionFilter {
    pub fn latest(limit: u32) -> Self {
        Self { limit, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SessionSummary {
    pub session: SessionId,
    pub status: Status,
    /// Whether a live process owns it. A running session that none owns was interrupted.
    pub owned: bool,
    pub user: UserName,
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseName>,
    /// The start of the first message.
    pub title: String,
    pub tokens: u64,
    pub started: Timestamp,
    pub updated: Timestamp,
}

/// Something done outside any session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    pub time: Timestamp,
    pub user: UserName,
    pub act: Act,
}

impl AuditRecord {
    pub fn now(user: UserName, act: Act) -> Self {
        Self { time: Timestamp::now(), user, act }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// A call to a `read` tool, with the start of its arguments.
    Read {
        tool: ToolName,
        pin: Digest,
        arguments: String,
        outcome: String,
    },
    Trusted {
        plugin: PluginName,
        pin: Digest,
    },
    Removed {
        plugin: PluginName,
    },
    /// An earlier pin, which releases could still run.
    Revoked {
        plugin: PluginName,
        pin: Digest,
    },
    ReleaseAdded {
        name: ReleaseName,
    },
    Promoted {
        name: ReleaseName,
        to: String,
        accepted_drop: Option<String>,
    },
    RolledBack {
        name: ReleaseName,
        reason: String,
    },
    TokenCreated {
        name: UserName,
        role: String,
    },
    TokenRevoked {
        name: UserName,
    },
    Braked {
        what: String,
    },
    Released {
        what: String,
    },
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "session {session} stops at {}; once the cause is mended, go on with `{HOST} resume {session}`",
        place(path)
    )]
    Recording {
        session: SessionId,
        path: EventPath,
        #[source]
        cause: Arc<StoreError>,
    },
    #[error("session {session} is {from}, and cannot become {to}")]
    Move { session: SessionId, from: Status, to: Status },
    #[error("session {0} is in use by another run; wait for it to stop")]
    Owned(SessionId),
    #[error("session {0} has passed to another owner, so nothing more is recorded here")]
    Lost(SessionId),
    #[error("{what} has format {found}, and this host reads up to {known}; upgrade the host")]
    TooNew { what: String, found: u32, known: u32 },
    #[error("cannot {doing}")]
    Backend {
        doing: String,
        #[source]
        cause: Arc<dyn Error + Send + Sync>,
    },
}

fn place(path: &EventPath) -> &str {
    if path.is_root() { "the start or the end of a run" } else { path.as_str() }
}

impl StoreError {
    pub fn backend(
        doing: impl Into<String>,
        cause: impl Into<Box<dyn Error + Send + Sync>>,
    ) -> Self {
        Self::Backend { doing: doing.into(), cause: cause.into().into() }
    }
}
