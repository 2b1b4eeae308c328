//! The emergency brake. It is kept in the store, so that it holds in every process.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use host_core::{Act, AuditRecord, Fault, HOST, Size, Store, StoreError, ToolName, UserName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Error, Harness};

/// The number is the version of its entries' format.
const SPACE: &str = r#"["brakes",1]"#;
const ROOM: Size = Size::mebibytes(1);

/// How soon a brake that another process sets takes hold.
const POLL: Duration = Duration::from_millis(200);

/// What a brake stops.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Braked {
    Everything,
    /// Or a graph, by its name in the config.
    Agent(String),
    Tool(ToolName),
}

impl Braked {
    /// With neither, everything.
    pub fn of(tool: Option<ToolName>, agent: Option<String>) -> Result<Self, Fault> {
        match (tool, agent) {
            (Some(_), Some(_)) => {
                Err(Fault::new("a brake is on a tool or on an agent", "set one for each"))
            }
            (tool, agent) => {
                Ok(tool.map(Self::Tool).or(agent.map(Self::Agent)).unwrap_or(Self::Everything))
            }
        }
    }
}

impl std::fmt::Display for Braked {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Everything => formatter.write_str("everything"),
            Self::Agent(name) => write!(formatter, "agent {name}"),
            Self::Tool(name) => write!(formatter, "tool {name}"),
        }
    }
}

/// One brake that is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brake {
    pub on: Braked,
    /// What users are told.
    pub message: String,
    pub by: UserName,
    pub since: Timestamp,
}

/// The brakes that are on, kept in step with the store.
pub struct Brakes {
    store: Arc<dyn Store>,
    current: watch::Sender<Vec<Brake>>,
}

impl Brakes {
    pub(crate) async fn open(store: Arc<dyn Store>) -> Result<Arc<Self>, StoreError> {
        let brakes = Arc::new(Self { store, current: watch::Sender::default() });
        brakes.refresh().await?;
        tokio::spawn(Self::poll(Arc::downgrade(&brakes)));
        Ok(brakes)
    }

    pub fn list(&self) -> Vec<Brake> {
        self.current.borrow().clone()
    }

    /// Gives the whole list at each change.
    pub fn changes(&self) -> watch::Receiver<Vec<Brake>> {
        self.current.subscribe()
    }

    /// The brake that stops this, if one does.
    pub fn on(&self, what: &Braked) -> Option<Brake> {
        stopping(&self.current.borrow(), what).cloned()
    }

    /// It is an error if no such brake is on.
    pub async fn release(&self, what: &Braked, by: &UserName) -> Result<(), Error> {
        self.refresh().await?;
        if self.list().iter().all(|brake| brake.on != *what) {
            return Err(Fault::new(
                format!("there is no brake on {what}"),
                format!("`{HOST} brake list` shows those that are on"),
            )
            .into());
        }
        Ok(self.write(what, None, by, Act::Released { what: what.to_string() }).await?)
    }

    /// Awaits `work`, and cancels `cancel` as soon as a brake stops `what`.
    pub(crate) async fn guard<T>(
        &self,
        what: &Braked,
        cancel: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> T {
        let (mut work, mut changes) = (pin!(work), self.changes());
        tokio::select! {
            biased;
            _ = changes.wait_for(|brakes| stopping(brakes, what).is_some()) => cancel.cancel(),
            output = &mut work => return output,
        }
        work.await
    }

    async fn write(
        &self,
        what: &Braked,
        brake: Option<&Brake>,
        by: &UserName,
        act: Act,
    ) -> Result<(), StoreError> {
        let (value, record) =
            (brake.map(|brake| serde_json::json!(brake)), AuditRecord::now(by.clone(), act));
        self.store.put_audited(SPACE, &what.to_string(), value, ROOM, record).await?;
        self.refresh().await
    }

    async fn refresh(&self) -> Result<(), StoreError> {
        let brakes = self
            .store
            .entries(SPACE)
            .await?
            .into_iter()
            .map(|(_, brake)| serde_json::from_slice(&brake));
        let brakes: Vec<_> = brakes
            .collect::<Result<_, _>>()
            .map_err(|error| StoreError::backend("read the brakes", error))?;
        self.current.send_if_modified(|known| std::mem::replace(known, brakes) != *known);
        Ok(())
    }

    async fn poll(brakes: Weak<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            let Some(brakes) = brakes.upgrade() else { return };
            // A store that cannot be read stops every run by itself, and the last reading holds meanwhile.
            drop(brakes.refresh().await);
        }
    }
}

fn stopping<'a>(brakes: &'a [Brake], what: &Braked) -> Option<&'a Brake> {
    brakes.iter().find(|brake| brake.on == *what || brake.on == Braked::Everything)
}

impl Harness {
    /// With no `message`, users are told the config's.
    pub async fn brake(
        &self,
        on: Braked,
        message: Option<String>,
        by: &UserName,
    ) -> Result<Brake, Error> {
        // A brake on a misspelt name would stop nothing, and be believed.
        if let Err(unknown) = self.require(&on).await {
            self.live().await?.require(&on).await.map_err(|_| unknown)?;
        }
        let message = message.unwrap_or_else(|| self.config.settings.brake.message.clone());
        let brake = Brake { on, message, by: by.clone(), since: Timestamp::now() };
        self.brakes()
            .await?
            .write(&brake.on, Some(&brake), by, Act::Braked { what: brake.on.to_string() })
            .await?;
        Ok(brake)
    }

    async fn require(&self, braked: &Braked) -> Result<(), Error> {
        match braked {
            Braked::Everything => Ok(()),
            Braked::Agent(name) => Ok(self.subject_named(name).map(drop)?),
            Braked::Tool(name) => self.require_tools(&crate::Selection::one(name.as_str())).await,
        }
    }
}
