//! What the nodes that share a store tell each other.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::{SessionId, StoreError};

/// A notice can be lost, and any role of the database can send one, so it only saves waiting for what the store would show anyway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// A session that is followed has more events.
    Appended(SessionId),
    /// See [`Cluster::is_cancelled`].
    Cancel(SessionId),
    TokenRevoked,
}

#[async_trait]
pub trait Cluster: Send + Sync {
    fn notices(&self) -> broadcast::Receiver<Notice>;

    /// Every node, this one too.
    async fn tell(&self, notice: Notice) -> Result<(), StoreError>;

    /// Asks whoever runs the session to give it up.
    async fn cancel(&self, session: &SessionId) -> Result<(), StoreError>;

    async fn is_cancelled(&self, session: &SessionId) -> Result<bool, StoreError>;

    /// Asks for [`Notice::Appended`] until the session next waits or ends.
    async fn follow(&self, session: &SessionId) -> Result<(), StoreError>;

    /// The database in words, and whether a commit there survives a power cut.
    async fn describe(&self) -> Result<(String, bool), StoreError>;
}
