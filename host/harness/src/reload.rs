//! Keeps a long-running host in step with its config, its lock file, its plugins, graphs and skills.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use host_catalog::{Lock, Plugin, Purpose, Standing};
use host_core::disk::Stamp;
use host_core::{Effect, Execution, Fault, Json, ToolName, Workspace};
use tokio::sync::{Mutex, watch};

use crate::agent::DEFAULT;
use crate::{AgentSettings, Error, Harness, Selection, Toolbox, gate};

/// How often to look with no call to prompt it.
const POLL: Duration = Duration::from_millis(500);

/// A file that has stayed the same this long is taken as written.
const SETTLE: Duration = Duration::from_millis(20);

/// The set-up at one moment. A call keeps the one that it began on.
pub struct Snapshot {
    pub harness: Arc<Harness>,
    /// The same on the live release, which calls outside a session go by.
    live: Arc<Harness>,
    pub toolbox: Toolbox,
    /// False while the config cannot be read. Nothing may run then.
    pub is_sound: bool,
    auto_approve: Selection,
    stamps: [Stamp; 2],
}

impl Snapshot {
    /// With only this agent's tools, under its `auto_approve`.
    pub fn of_agent(&self, name: &str) -> Result<Self, Fault> {
        let AgentSettings { tools, auto_approve, .. } = self.live.agent_settings(name)?;
        let mut toolbox = self.toolbox.clone();
        toolbox.tools.retain(|tool| tools.as_ref().is_none_or(|own| own.contains(&tool.spec.name)));
        Ok(Self {
            harness: Arc::clone(&self.harness),
            live: Arc::clone(&self.live),
            toolbox,
            auto_approve,
            ..*self
        })
    }

    /// Whether another release has gone live, or the store has come back after it failed a reload.
    async fn is_outdated(&self) -> bool {
        let live = async { self.harness.releases().await?.rollout().await };
        let own = self.live.config.release.as_ref().map(|release| &release.name);
        live.await.is_ok_and(|rollout| {
            if self.is_sound { rollout.live() != own } else { self.harness.reread().is_ok() }
        })
    }

    /// Whether the person who makes a call may not be the one to approve it.
    pub fn needs_second_person(&self, tool: &ToolName) -> bool {
        self.harness.config.settings.approvals.second_person.contains(tool)
    }

    /// What a person must agree to before this call, if anything. A call that would be refused needs nobody.
    pub fn unapproved(&self, name: &ToolName, arguments: &Json) -> Option<Execution> {
        let tools = &self.toolbox.tools;
        tools.iter().find(|tool| tool.spec.name == *name).filter(|tool| {
            gate::needs_approval(
                tool,
                &self.auto_approve,
                &self.harness.config.settings.approvals.second_person,
            )
        })?;
        gate::admit(tools, name, arguments, Effect::Once)
            .ok()
            .map(|tool| gate::execution(tool, arguments))
    }
}

/// A set-up that follows its files.
pub struct Reloading {
    agent: Option<String>,
    current: watch::Sender<Arc<Snapshot>>,
    /// The config and the lock file.
    watched: [PathBuf; 2],
    /// Held during a reload, with the other files as the last one saw them.
    other_files: Mutex<Vec<(PathBuf, Stamp)>>,
}

impl Reloading {
    /// With no `agent`, all tools, under the default agent's `auto_approve`.
    pub async fn start(
        harness: &Harness,
        agent: Option<String>,
        workspace: Option<Workspace>,
    ) -> Result<Self, Error> {
        let watched = [harness.config.source.path().to_owned(), harness.config.lock_path()];
        let (stamps, other_files) =
            (watched.each_ref().map(|path| Stamp::of(path)), other_files(harness));
        let harness = harness.reread()?;
        let live = harness.live().await?;
        let settings = settings(&live, agent.as_deref())?;
        let toolbox = live.toolbox(&settings, workspace).await?;
        let current = watch::Sender::new(Arc::new(Snapshot {
            harness: harness.into(),
            is_sound: true,
            live,
            toolbox,
            auto_approve: settings.auto_approve,
            stamps,
        }));
        Ok(Self { agent, current, watched, other_files: other_files.into() })
    }

    /// The set-up as it is now. The files that can revoke anything are looked at every time.
    pub async fn current(&self) -> Arc<Snapshot> {
        let is_stale = self.current.borrow().stamps != self.stamps();
        if is_stale {
            Box::pin(self.refresh()).await;
        }
        Arc::clone(&self.current.borrow())
    }

    /// Gives each new snapshot.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.current.subscribe()
    }

    /// Reloads without waiting for a call. It never returns.
    pub async fn poll(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            self.refresh().await;
        }
    }

    fn stamps(&self) -> [Stamp; 2] {
        self.watched.each_ref().map(|path| Stamp::of(path))
    }

    async fn refresh(&self) {
        let mut seen = self.other_files.lock().await;
        let old = Arc::clone(&self.current.borrow());
        let (mut stamps, files) = (self.stamps(), other_files(&old.harness));
        if stamps == old.stamps && files == *seen && !old.is_outdated().await {
            return;
        }
        // An editor empties a file before it writes it.
        for _ in 0..10 {
            tokio::time::sleep(SETTLE).await;
            if std::mem::replace(&mut stamps, self.stamps()) == stamps {
                break;
            }
        }
        // A config that cannot be read may be one that revokes something, so then nothing runs.
        let snapshot =
            self.load(&old, stamps).await.map_err(Error::into_faults).unwrap_or_else(|warnings| {
                Snapshot {
                    live: Arc::clone(&old.live),
                    harness: Arc::clone(&old.harness),
                    is_sound: false,
                    toolbox: Toolbox {
                        tools: Vec::new(),
                        workspace: old.toolbox.workspace.clone(),
                        warnings,
                    },
                    auto_approve: Selection::default(),
                    stamps,
                }
            });
        *seen = files;
        let fails_alike = !snapshot.is_sound
            && stamps == old.stamps
            && snapshot.toolbox.warnings == old.toolbox.warnings;
        if !fails_alike {
            self.current.send_replace(Arc::new(snapshot));
        }
    }

    async fn load(&self, old: &Snapshot, stamps: [Stamp; 2]) -> Result<Snapshot, Error> {
        let harness = old.harness.reread()?;
        let live = harness.live().await?;
        let AgentSettings { tools: selection, auto_approve, .. } =
            settings(&live, self.agent.as_deref())?;
        let (selection, workspace) =
            (selection.unwrap_or_else(|| Selection::one("*")), old.toolbox.workspace.clone());
        if let Some(Workspace { path, access }) = &workspace {
            harness.workspace(path, *access)?;
        }
        let catalog = live
            .catalog(Purpose::Run, workspace.as_ref(), |plugin| selection.reaches(plugin))
            .await?;
        // A broken replacement leaves the version in memory running, for as long as that is trusted and granted as before.
        let (lock, has_same_grants) = (
            Lock::read(&harness.config.lock_path())?,
            harness.config.digest() == old.harness.config.digest(),
        );
        let mut tools = Vec::new();
        for entry in &catalog.entries {
            let earlier = old.toolbox.tools.iter().filter(|tool| {
                tool.plugin.name.as_str() == entry.name && is_pinned(&tool.plugin, &lock)
            });
            match entry.standing {
                Standing::Broken | Standing::Untrusted(_)
                    if has_same_grants && entry.path.is_some() =>
                {
                    tools.extend(earlier.cloned())
                }
                _ => tools.extend(
                    entry
                        .callable_tools()
                        .into_iter()
                        .filter(|tool| selection.contains(&tool.spec.name)),
                ),
            }
        }
        Ok(Snapshot {
            toolbox: Toolbox { tools, workspace, warnings: catalog.all_faults() },
            harness: harness.into(),
            live,
            is_sound: true,
            auto_approve,
            stamps,
        })
    }
}

fn settings(harness: &Harness, agent: Option<&str>) -> Result<AgentSettings, Fault> {
    let settings = harness.agent_settings(agent.unwrap_or(DEFAULT))?;
    Ok(AgentSettings { tools: settings.tools.filter(|_| agent.is_some()), ..settings })
}

fn is_pinned(plugin: &Plugin, lock: &Lock) -> bool {
    let is_own_pinned = host_catalog::is_built_in(plugin.name.as_str())
        || lock.plugins.get(&plugin.name).is_some_and(|pinned| pinned.pin == plugin.pin);
    is_own_pinned && plugin.callees.iter().all(|tool| is_pinned(&tool.plugin, lock))
}

/// The plugins and the skills, two levels deep, the graphs, and the secret files, which are rotated in place.
fn other_files(harness: &Harness) -> Vec<(PathBuf, Stamp)> {
    let children = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect::<Vec<_>>()
    };
    let paths = [harness.config.plugin_dir(), harness.config.skill_dir()]
        .into_iter()
        .flat_map(|folder| children(&folder))
        .flat_map(|path| [children(&path), vec![path]].concat());
    let mut files: Vec<_> = paths
        .chain(harness.config.graph_files().iter().cloned())
        .chain(harness.config.secret_files())
        .map(|path| (path.clone(), Stamp::of(&path)))
        .collect();
    files.sort();
    files
}
