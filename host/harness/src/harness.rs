use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use host_agent::Candidate;
use host_catalog::NativeTool;
use host_core::{
    Fault, Faults, ReleaseName, StandIn, Store, StoreError, Subject, UserName, Workspace, disk,
};
use host_retrieval::Library;
use host_sandbox::Sandbox;
use host_store::SqliteStore;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::equipment::Loaded;
use crate::program::Program;
use crate::rules::{Guards, Rules};
use crate::{Brakes, Config, Error, Settings};

/// One set-up, ready to call tools and run agents. Each part starts when it is first needed.
pub struct Harness {
    pub(crate) config: Config,
    pub(crate) user: UserName,
    sandbox: Arc<OnceCell<Sandbox>>,
    pub(crate) store: Arc<OnceCell<Arc<dyn Store>>>,
    brakes: Arc<OnceCell<Arc<Brakes>>>,
    checked_approvals: OnceCell<()>,
    pub(crate) guards: Arc<Guards>,
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) candidates: Mutex<HashMap<String, Candidate>>,
    pub(crate) libraries: Mutex<HashMap<String, Arc<Library>>>,
    pub(crate) programs: Mutex<HashMap<ProgramKey, Arc<Program>>>,
    /// This set-up on each release that has been asked for, and on the draft.
    pub(crate) derived: Mutex<HashMap<ReleaseName, Arc<Harness>>>,
    stand_in: Option<Arc<dyn StandIn>>,
    pub(crate) native: Vec<NativeTool>,
    /// Holds the store of a scratch harness.
    scratch: Option<Arc<TempDir>>,
}

/// What it is, and the folder that it was loaded with.
type ProgramKey = (Subject, Option<Workspace>);

impl Harness {
    /// It opens nothing yet, and acts as the account that runs the process.
    pub fn new(config: Config) -> Self {
        let (sandbox, store, brakes, guards, candidates, programs) = Default::default();
        Self {
            config,
            user: UserName::local(),
            checked_approvals: OnceCell::new(),
            derived: Mutex::default(),
            libraries: Mutex::default(),
            loaded: Arc::default(),
            stand_in: None,
            native: Vec::new(),
            scratch: None,
            sandbox,
            store,
            brakes,
            guards,
            candidates,
            programs,
        }
    }

    /// Adds a tool of this program's own. Agents, graphs and `[tools]` name it as they do a plugin's.
    pub fn with_tool(mut self, tool: NativeTool) -> Self {
        self.native.push(tool);
        self.with_config(self.config.clone())
    }

    /// The same set-up as its files have it now, on the same sandbox and store.
    pub fn reread(&self) -> Result<Self, Faults> {
        let Some(path) = self.config.path() else {
            return Ok(self.with_config(self.config.clone()));
        };
        let config = Config::find(Some(path), self.config.user_dirs.clone())?.accept()?;
        let store =
            |config: &Config| config.settings.store.as_ref().map(|store| store.url().to_owned());
        let changed = [
            ("state_dir", config.state_dir() != self.config.state_dir()),
            ("store", store(&config) != store(&self.config)),
        ];
        if let Some((key, _)) = changed.into_iter().find(|(_, has_changed)| *has_changed) {
            let fault = Fault::new(
                format!("`{key}` has changed while the host runs"),
                "start the host again",
            );
            return Err(fault.at(config.source.place(&[key])).into());
        }
        Ok(self.with_config(config))
    }

    pub(crate) fn with_config(&self, config: Config) -> Self {
        let (sandbox, store) = (Arc::clone(&self.sandbox), Arc::clone(&self.store));
        Self {
            user: self.user.clone(),
            sandbox,
            store,
            guards: Arc::clone(&self.guards),
            loaded: Arc::clone(&self.loaded),
            brakes: Arc::clone(&self.brakes),
            stand_in: self.stand_in.clone(),
            native: self.native.clone(),
            scratch: self.scratch.clone(),
            ..Self::new(config)
        }
    }

    /// On a config that is made from this one, and so need not have every tool that this one guards.
    pub async fn derive(&self, config: Config) -> Result<Self, Error> {
        self.check_approvals().await?;
        Ok(Self { checked_approvals: OnceCell::from(()), ..self.with_config(config) })
    }

    /// The same set-up on an empty store, which is deleted with it: no session, memory, brake or release of the real one is there.
    pub async fn scratch(&self) -> Result<Self, Error> {
        let folder =
            tempfile::tempdir().map_err(|error| disk::unwritable(&std::env::temp_dir(), &error))?;
        let store: Arc<dyn Store> = Arc::new(SqliteStore::open(folder.path())?);
        Ok(Self {
            store: OnceCell::from(store).into(),
            brakes: Arc::default(),
            scratch: Some(folder.into()),
            ..self.derive(self.config.clone()).await?
        })
    }

    /// With other settings, and `stand_in` in place of servers and commands.
    pub async fn rehearsing(
        &self,
        settings: Settings,
        stand_in: Arc<dyn StandIn>,
    ) -> Result<Self, Error> {
        Ok(Self {
            stand_in: Some(stand_in),
            ..self.derive(self.config.with_settings(settings)).await?
        })
    }

    /// A misspelt name under `second_person` would guard nothing, so with one, no tool runs.
    pub async fn check_approvals(&self) -> Result<(), Error> {
        let check = async || match Box::pin(
            self.require_tools(&self.config.settings.approvals.second_person),
        )
        .await
        {
            Err(Error::Usage(faults)) => {
                let place = self.config.source.place(&["approvals", "second_person"]);
                Err(Faults(faults.0.into_iter().map(|fault| fault.at(place.clone())).collect())
                    .into())
            }
            checked => checked,
        };
        self.checked_approvals.get_or_try_init(check).await.copied()
    }

    pub(crate) async fn rules(&self) -> Result<Rules, Error> {
        self.check_approvals().await?;
        let (settings, brakes) = (&self.config.settings, Arc::clone(self.brakes().await?));
        let second_person = settings.approvals.second_person.clone();
        Ok(Rules {
            tools: Arc::clone(&settings.tools),
            guards: Arc::clone(&self.guards),
            brakes,
            second_person,
            stand_in: self.stand_in.clone(),
            is_shared: self.config.is_shared(),
        })
    }

    pub async fn brakes(&self) -> Result<&Arc<Brakes>, StoreError> {
        self.brakes
            .get_or_try_init(async || Brakes::open(Arc::clone(self.store().await?)).await)
            .await
    }

    /// Each tool and model that has been called, and whether its breaker is open.
    pub fn breakers(&self) -> Vec<(String, bool)> {
        self.guards.breakers()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// In whose name [`Self::run`] and [`Self::call`] act.
    pub fn user(&self) -> &UserName {
        &self.user
    }

    pub async fn sandbox(&self) -> Result<&Sandbox, Fault> {
        self.sandbox.get_or_try_init(async || Sandbox::new(&self.config.user_dirs.cache)).await
    }
}
