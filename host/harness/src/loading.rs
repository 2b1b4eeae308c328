//! Runs the loader for this set-up, and adds the program's own tools.

use std::path::Path;
use std::sync::Arc;

use host_catalog::{Catalog, Loader, Pins, Purpose, Staged, Tool};
use host_core::{Access, Fault, Faults, ToolSpec, Workspace, disk};
use host_sandbox::Limits;

use crate::{Error, Harness, Selection, Shortfall};

/// Tools that are loaded, for any number of calls.
#[derive(Clone, Default)]
pub struct Toolbox {
    pub(crate) tools: Vec<Tool>,
    pub(crate) workspace: Option<Workspace>,
    /// Why plugins that it would have had are left out.
    pub warnings: Faults,
}

impl Toolbox {
    pub fn specs(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.tools.iter().map(|tool| &tool.spec)
    }
}

impl Harness {
    /// Checks a folder that is to be mounted at `/workspace`.
    pub fn workspace(&self, path: &Path, access: Access) -> Result<Workspace, Faults> {
        let path = disk::folder("the folder", &disk::absolute(path)?)?;
        self.config.protected()?.check(&path, access)?;
        if path.to_str().is_none() {
            return Err(Fault::new(
                format!("the name of {} is not UTF-8", path.display()),
                "rename the folder",
            )
            .into());
        }
        Ok(Workspace { path, access })
    }

    /// Runs the loader over the plugins whose names `wanted` accepts.
    pub async fn catalog(
        &self,
        purpose: Purpose,
        workspace: Option<&Workspace>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Catalog, Faults> {
        self.load(self.loader(purpose, workspace).await?, wanted).await
    }

    async fn load(&self, loader: Loader, wanted: impl Fn(&str) -> bool) -> Result<Catalog, Faults> {
        let (limits, mut catalog) = (loader.limits, loader.load(&wanted).await);
        for tool in self.native.iter().filter(|tool| wanted(tool.group())) {
            catalog.add_native(tool, limits)?;
        }
        Ok(catalog)
    }

    /// The loader as this set-up has it, for a caller who changes something before running it.
    pub async fn loader(
        &self,
        purpose: Purpose,
        workspace: Option<&Workspace>,
    ) -> Result<Loader, Faults> {
        let settings = &self.config.settings;
        let names_any = !settings.graphs.is_empty()
            || !settings.tools.is_empty()
            || self.config.skill_dir().exists();
        let of_agents = settings
            .agents
            .values()
            .flat_map(|agent| agent.tools.iter().chain([&agent.auto_approve]));
        let selections: Vec<_> = of_agents.cloned().collect();
        Ok(Loader {
            is_named: Arc::new(move |plugin| {
                names_any || selections.iter().any(|selection| selection.reaches(plugin))
            }),
            cache_dir: self.config.user_dirs.cache.clone(),
            network: self.config.settings.network.clone(),
            signing: self.config.signing_policy(),
            staged: self
                .config
                .in_development
                .clone()
                .map(|(name, manifest)| Staged::InDevelopment { name, manifest }),
            pins: if self.config.release.is_some() { Pins::AlsoEarlier } else { Pins::Present },
            sandbox: self.sandbox().await?.clone(),
            config: Arc::clone(&self.config.source),
            plugin_dir: self.config.plugin_dir(),
            lock_path: self.config.lock_path(),
            grants: Arc::clone(&self.config.settings.grants),
            limits: Limits::default().set(self.config.settings.limits),
            protected: self.config.protected()?,
            workspace: workspace.cloned(),
            purpose,
        })
    }

    /// Loads the selected tools.
    pub(crate) async fn select(
        &self,
        selection: &Selection,
        workspace: Option<&Workspace>,
    ) -> Result<Vec<Tool>, Error> {
        let catalog =
            self.catalog(Purpose::Run, workspace, |plugin| selection.reaches(plugin)).await?;
        selection.tools(catalog)
    }

    /// Refuses a pattern that names no tool.
    pub async fn require_tools(&self, selection: &Selection) -> Result<(), Error> {
        if selection.is_empty() {
            return Ok(());
        }
        let loader =
            Loader { is_named: Arc::new(|_| true), ..self.loader(Purpose::Check, None).await? };
        let catalog = self.load(loader, |plugin| selection.reaches(plugin)).await?;
        let unknown = selection.shortfalls(&catalog).into_iter().find_map(|shortfall| {
            if let Shortfall::Unknown(fault) = shortfall { Some(fault) } else { None }
        });
        unknown.map_or(Ok(()), |fault| Err(fault.into()))
    }
}
