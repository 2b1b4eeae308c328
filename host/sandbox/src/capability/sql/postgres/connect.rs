//! Connections to PostgreSQL: making them, vetting their role, and using them again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use host_core::{Fault, text};
use host_net::postgres::{Server, advice};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio_postgres::Client;

use super::super::SqlGrant;
use crate::capability::Site;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The first thing that would let this role's statements out of the database, if anything would.
const WAY_OUT: &str = "
    SELECT 'is a superuser' FROM pg_roles WHERE rolsuper AND pg_has_role(session_user, oid, 'MEMBER')
    UNION ALL
    SELECT 'belongs to ' || rolname FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
        AND rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
    UNION ALL
    SELECT 'may call ' || proname FROM pg_proc, pg_roles
        WHERE proname IN ('dblink', 'dblink_connect', 'dblink_exec', 'lo_export', 'lo_import', 'pg_read_file', 'pg_read_binary_file', 'pg_ls_dir')
        AND prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('internal', 'c'))
        AND pg_has_role(session_user, pg_roles.oid, 'MEMBER') AND has_function_privilege(pg_roles.oid, pg_proc.oid, 'EXECUTE')
    UNION ALL
    SELECT 'may use the schema of the host''s own store' FROM pg_namespace, pg_roles WHERE nspname = 'agent_host'
        AND pg_has_role(session_user, pg_roles.oid, 'MEMBER') AND has_schema_privilege(pg_roles.oid, pg_namespace.oid, 'USAGE')
    LIMIT 1";

pub(in crate::capability::sql) struct Postgres {
    server: Server,
    idle: Mutex<Vec<Connection>>,
    turns: Arc<Semaphore>,
}

struct Connection {
    client: Arc<Client>,
    driver: AbortHandle,
}

/// A connection in use. Dropping it ends the connection, and whatever the server is doing for it.
pub(super) struct Lease {
    pool: Arc<Postgres>,
    client: Arc<Client>,
    held: Option<(Connection, OwnedSemaphorePermit)>,
}

impl Postgres {
    pub(in crate::capability::sql) fn new(
        url: &str,
        grant: &SqlGrant,
        site: &Site<'_>,
    ) -> Result<Self, Fault> {
        let password = grant
            .password_sources()
            .next()
            .map(|source| source.read("password_env", site.config))
            .transpose()?;
        let mut server =
            Server::new(url, password, grant.ca_file.as_deref(), site.network, site.config)?;
        server.config.application_name(format!("agent-host {}", site.plugin));
        Ok(Self {
            server,
            idle: Mutex::default(),
            turns: Arc::new(Semaphore::new(site.limits.requests.get() as usize)),
        })
    }

    pub(in crate::capability::sql) async fn probe(self: &Arc<Self>) -> Result<String, Fault> {
        let lease = self.lease().await?;
        let version = lease.client.query_one_scalar::<String, _>("SHOW server_version", &[]).await;
        Ok(format!(
            "PostgreSQL {}",
            version.map_err(|error| unreachable(&text::with_causes(&error)))?
        ))
    }

    pub(super) async fn lease(self: &Arc<Self>) -> Result<Lease, Fault> {
        let turn = Arc::clone(&self.turns)
            .acquire_owned()
            .await
            .map_err(|error| unreachable(&error.to_string()))?;
        let idle = std::iter::from_fn(|| self.idle().pop())
            .find(|connection| !connection.client.is_closed());
        let connection = match idle {
            Some(connection) => connection,
            None => tokio::time::timeout(CONNECT_TIMEOUT, self.connect())
                .await
                .map_err(|_| unreachable("it does not answer"))??,
        };
        Ok(Lease {
            pool: Arc::clone(self),
            client: Arc::clone(&connection.client),
            held: Some((connection, turn)),
        })
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let failed = |error: tokio_postgres::Error| unreachable(&text::with_causes(&error));
        let tls = self.server.tls().map_err(|why| unreachable(&why))?;
        let connection = Connection::drive(self.server.config.connect(tls).await.map_err(failed)?);
        match connection.client.query_opt_scalar::<String, _>(WAY_OUT, &[]).await.map_err(failed)? {
            None => Ok(connection),
            Some(way_out) => Err(Fault::new(
                format!(
                    "the role {} {way_out}, so its statements could reach other files or databases",
                    self.server.config.get_user().unwrap_or_default()
                ),
                "connect as a role that has only the privileges that the plugin needs",
            )),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    fn drive((client, driver): (Client, impl Future<Output: Send> + Send + 'static)) -> Self {
        Self { client: Arc::new(client), driver: tokio::spawn(driver).abort_handle() }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Lease {
    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    /// Undoes all that a statement can leave in a session, and then lets another call have it.
    pub(super) fn give_back(&mut self) {
        let Some((connection, turn)) = self.held.take() else {
            return;
        };
        let pool = Arc::clone(&self.pool);
        tokio::spawn(async move {
            let client = &connection.client;
            let reset = async {
                futures::try_join!(
                    client.batch_execute("ROLLBACK"),
                    client.batch_execute("DISCARD ALL")
                )
            };
            if let Ok(Ok(_)) = tokio::time::timeout(CONNECT_TIMEOUT, reset).await {
                client.clear_type_cache();
                pool.idle().push(connection);
            }
            drop(turn);
        });
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some(_), Ok(runtime), Ok(tls)) =
            (&self.held, tokio::runtime::Handle::try_current(), self.pool.server.tls())
        else {
            return;
        };
        // The server notices a closed connection only when it next writes. Failing this, its timeout ends the statement.
        let token = self.client.cancel_token();
        runtime.spawn(async move { token.cancel_query(tls).await });
    }
}

fn unreachable(why: &str) -> Fault {
    Fault::new(format!("cannot connect to the database: {why}"), advice(why))
}
