//! Audit records, which wait a moment so that many share one write.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use host_core::{Act, AuditRecord, Durability, FORMAT_VERSION, StoreError};
use jiff::Timestamp;

use crate::Failure;

const DELAY: Duration = Duration::from_millis(200);

/// Its version, its time, its user and its act.
pub(crate) type AuditRow = (i64, i64, String, String);

#[async_trait]
pub(crate) trait AuditTable: Send + Sync + 'static {
    async fn insert(
        &self,
        rows: Vec<AuditRow>,
        writes: Option<Durability>,
    ) -> Result<(), StoreError>;
}

pub(crate) struct AuditQueue {
    table: Box<dyn AuditTable>,
    unwritten: Mutex<Vec<AuditRecord>>,
    /// Held during a write, so that whoever flushes also waits for what another has taken.
    writing: tokio::sync::Mutex<()>,
}

impl AuditQueue {
    pub(crate) fn new(table: impl AuditTable) -> Arc<Self> {
        Arc::new(Self {
            table: Box::new(table),
            unwritten: Mutex::default(),
            writing: Default::default(),
        })
    }

    pub(crate) fn push(self: &Arc<Self>, record: AuditRecord) {
        let mut unwritten = self.unwritten();
        unwritten.push(record);
        if unwritten.len() == 1 {
            let queue = Arc::clone(self);
            tokio::spawn(async move {
                // What fails stays queued, and `write` reports why.
                loop {
                    tokio::time::sleep(DELAY).await;
                    if queue.write().await.is_ok() {
                        break;
                    }
                }
            });
        }
    }

    pub(crate) async fn write(&self) -> Result<(), StoreError> {
        let _writing = self.writing.lock().await;
        let records = std::mem::take(&mut *self.unwritten());
        // Syncing a change of trust, a token or a brake also syncs the change, which was written before it.
        let durability = |record: &AuditRecord| {
            if let Act::Read { .. } = record.act { Durability::Written } else { Durability::Synced }
        };
        let row = |AuditRecord { time, user, act }: &AuditRecord| {
            (
                FORMAT_VERSION.into(),
                time.as_microsecond(),
                user.to_string(),
                serde_json::json!(act).to_string(),
            )
        };
        let written = self
            .table
            .insert(records.iter().map(row).collect(), records.iter().map(durability).max())
            .await;
        written.inspect_err(|_| drop(self.unwritten().splice(..0, records)))
    }

    fn unwritten(&self) -> MutexGuard<'_, Vec<AuditRecord>> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) const LATEST: &str = "SELECT time, \"user\", act, version FROM audit WHERE time >= $1 AND time < $2 ORDER BY time DESC LIMIT $3";

/// From a row of [`LATEST`].
pub(crate) fn record(
    time: i64,
    user: &str,
    act: &str,
    version: i64,
) -> Result<AuditRecord, Failure> {
    crate::rows::require_known(version, || "an audit record".to_owned())?;
    Ok(AuditRecord {
        time: Timestamp::from_microsecond(time)?,
        user: user.parse()?,
        act: serde_json::from_str(act)?,
    })
}
