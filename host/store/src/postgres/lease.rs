//! This process as a node. On a connection of its own, it renews its lease and listens to the others.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use host_core::{Notice, text};
use host_net::postgres::Server;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;

use super::database::CONNECT_TIMEOUT;
use crate::Failure;

const BEAT: Duration = Duration::from_secs(1);
/// With no renewal for this long, the lease is not relied on for anything new.
const STALE: Duration = Duration::from_secs(3);
const RECONNECT: Duration = Duration::from_millis(200);

/// A node that comes back keeps the sessions that nobody has taken. The fault may have been the database's, so the nodes
/// that were lost about when it was get one lease's time to come back too.
const RENEW: &str = "
    UPDATE nodes SET expires = clock_timestamp() + interval '5 seconds' FROM nodes AS own WHERE own.name = $1 AND (nodes.name = $1
        OR own.expires < clock_timestamp() + interval '2 seconds' AND nodes.expires > own.expires - interval '2 seconds'
            AND nodes.expires < own.expires + interval '2 seconds')";
const REGISTER: &str = "
    WITH cleared AS (DELETE FROM nodes WHERE name IN (SELECT name FROM nodes WHERE expires < now() - interval '10 minutes' FOR UPDATE SKIP LOCKED))
    INSERT INTO nodes VALUES ($1, clock_timestamp() + interval '5 seconds')";

#[derive(Clone)]
enum Standing {
    Held { name: Arc<str>, since: Instant },
    Away(String),
}

pub(super) struct Lease {
    standing: watch::Receiver<Standing>,
    pub(super) notices: broadcast::Sender<Notice>,
    _keeper: AbortOnDropHandle<()>,
}

struct Keeper {
    server: Arc<Server>,
    standing: watch::Sender<Standing>,
    notices: broadcast::Sender<Notice>,
    name: Arc<str>,
}

impl Lease {
    pub(super) fn take(server: Arc<Server>) -> Self {
        let ((standing, watched), notices) = (
            watch::channel(Standing::Away("it does not answer".to_owned())),
            broadcast::Sender::new(4096),
        );
        let mut keeper =
            Keeper { server, standing, notices: notices.clone(), name: Arc::default() };
        let keeping = async move {
            loop {
                if let Err(failure) = keeper.serve().await {
                    keeper.standing.send_replace(Standing::Away(text::with_causes(&*failure)));
                }
                sleep(RECONNECT).await;
            }
        };
        Self { standing: watched, notices, _keeper: AbortOnDropHandle::new(tokio::spawn(keeping)) }
    }

    /// The node's name, once it is sure to hold its lease. It waits for that as long as `patience`.
    pub(super) async fn name(&self, patience: Duration) -> Result<Arc<str>, Failure> {
        let is_fresh = |standing: &Standing| matches!(standing, Standing::Held { since, .. } if since.elapsed() < STALE);
        drop(timeout(patience, self.standing.clone().wait_for(is_fresh)).await);
        match &*self.standing.borrow() {
            held @ Standing::Held { name, .. } if is_fresh(held) => Ok(Arc::clone(name)),
            Standing::Held { .. } => Err("it does not answer".into()),
            Standing::Away(why) => Err(why.as_str().into()),
        }
    }
}

impl Keeper {
    /// Until the connection fails.
    async fn serve(&mut self) -> Result<(), Failure> {
        let (client, mut connection) =
            timeout(CONNECT_TIMEOUT * 3, self.server.config.connect(self.server.tls()?)).await??;
        let notices = self.notices.clone();
        let listening = async {
            while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
                // One of a kind that only a later version knows is passed over.
                if let AsyncMessage::Notification(told) = message?
                    && let Ok(notice) = serde_json::from_str(told.payload())
                {
                    drop(notices.send(notice));
                }
            }
            Err("the connection is closed".into())
        };
        tokio::select! {
            failed = listening => failed,
            failed = self.beat(&client) => failed,
        }
    }

    async fn beat(&mut self, client: &Client) -> Result<(), Failure> {
        timeout(STALE, client.batch_execute("LISTEN agent_host")).await??;
        loop {
            let since = Instant::now();
            let renewing = async {
                if client.execute(RENEW, &[&&*self.name]).await? == 0 {
                    self.name = uuid::Uuid::new_v4().simple().to_string().into();
                    client.execute(REGISTER, &[&&*self.name]).await?;
                }
                Ok::<_, Failure>(())
            };
            timeout(STALE, renewing).await.map_err(|_| "it does not answer")??;
            self.standing.send_replace(Standing::Held { name: Arc::clone(&self.name), since });
            sleep(BEAT).await;
        }
    }
}
