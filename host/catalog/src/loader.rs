use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use host_core::{Fault, Faults, PluginName, Schema, Source, Workspace, disk, text};
use host_net::Network;
use host_sandbox::capability::dirs::{DirGrant, RESOURCES};
use host_sandbox::{Capabilities, Grants, Limits, LoadError, Program, Protected, Sandbox, Site};
use tokio::runtime::Handle;

use crate::package::Declared;
use crate::scan::{Origin, scan};
use crate::{
    Catalog, Entry, Lock, Package, Pinned, Plugin, SigningPolicy, Standing, dependencies,
    resources, tools,
};

/// The need that `--dir` fills, for built-in plugins alone.
const WORKSPACE_SLOT: &str = "workspace";

#[derive(Clone)]
pub struct Loader {
    pub sandbox: Sandbox,
    pub config: Arc<Source>,
    pub plugin_dir: PathBuf,
    pub lock_path: PathBuf,
    pub grants: Arc<BTreeMap<PluginName, Grants>>,
    pub cache_dir: PathBuf,
    pub limits: Limits,
    pub network: Network,
    pub signing: SigningPolicy,
    pub staged: Option<Staged>,
    pub pins: Pins,
    pub protected: Protected,
    pub workspace: Option<Workspace>,
    pub purpose: Purpose,
    /// Whether anything that is being checked may name the tools of this built-in plugin.
    pub is_named: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

/// A manifest to load in place of the installed plugin of that name.
#[derive(Clone, Debug)]
pub enum Staged {
    /// It is being looked at before it is installed.
    Proposed { name: PluginName, manifest: PathBuf },
    /// It is its author's own, and needs no pin.
    InDevelopment { name: PluginName, manifest: PathBuf },
}

/// Which of the lock file's pins hold.
#[derive(Clone, Copy, Debug)]
pub enum Pins {
    Present,
    /// For a release's plugins.
    AlsoEarlier,
}

/// How far to go with a plugin that is not going to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// No further than its first fault.
    Run,
    /// As far as can be, short of running code that nobody has trusted.
    Check,
    /// As far as having it describe its tools, with no grants, for an operator to decide on.
    Review,
}

impl Loader {
    /// Loads the plugins whose names `wanted` accepts, and those that they call. The others' files are not read.
    pub async fn load(mut self, wanted: impl Fn(&str) -> bool) -> Catalog {
        let (mut found, mut faults) = scan(&self.plugin_dir);
        if let Some(
            Staged::Proposed { name, manifest } | Staged::InDevelopment { name, manifest },
        ) = &self.staged
        {
            found.insert(name.to_string(), Origin::Manifest(manifest.clone()));
        }
        if !self.config.sets(&["plugin_dir"]) && disk::other_case(&self.plugin_dir).is_none() {
            faults = Faults::default();
        }
        for fault in faults.0.iter_mut().filter(|fault| fault.place.is_none()) {
            fault.place = Some(self.config.place(&["plugin_dir"]));
        }
        for name in self.grants.keys().filter(|name| !found.contains_key(name.as_str())) {
            faults.push(self.stray_grant(name, found.keys().map(String::as_str)));
        }
        self.protect(found.values());
        let lock = Arc::new(faults.keep(Lock::read(&self.lock_path)).unwrap_or_default());
        let loader = Arc::new(self);
        let mut entries: Vec<Entry> = Vec::new();
        let mut wave: Vec<_> = found.extract_if(.., |name, _| wanted(name)).collect();
        while !wave.is_empty() {
            let loaded = loader.load_side_by_side(wave, &lock, &mut faults).await;
            let called = loaded.iter().flat_map(|entry| entry.capabilities.dependencies());
            wave = called
                .filter_map(|dependency| found.remove_entry(dependency.plugin.as_str()))
                .collect();
            entries.extend(loaded);
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        dependencies::link(&mut entries, &loader.config);
        Catalog { entries, faults }
    }

    async fn load_side_by_side(
        self: &Arc<Self>,
        plugins: Vec<(String, Origin)>,
        lock: &Arc<Lock>,
        faults: &mut Faults,
    ) -> Vec<Entry> {
        let loading = stream::iter(plugins).map(|(name, origin)| {
            let (loader, lock) = (Arc::clone(self), Arc::clone(lock));
            tokio::task::spawn_blocking(move || loader.load_one(name, origin, &lock))
        });
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        let loaded: Vec<_> = loading.buffered(threads).collect().await;
        let crashed = |error| {
            Fault::new(format!("loading a plugin crashed: {error}"), "report this as a bug")
        };
        loaded.into_iter().filter_map(|entry| faults.keep(entry.map_err(crashed))).collect()
    }

    /// A plugin may be a link to somewhere outside the plugin directory.
    fn protect<'a>(&mut self, origins: impl Iterator<Item = &'a Origin>) {
        for origin in origins {
            if let Origin::Manifest(path) = origin
                && let Some(link) = path.ancestors().take(2).find(|path| path.is_symlink())
            {
                self.protected.forbid_writing("a plugin", link);
            }
        }
    }

    fn stray_grant<'a>(
        &self,
        name: &PluginName,
        installed: impl Iterator<Item = &'a str>,
    ) -> Fault {
        let fix = match text::closest(name.as_str(), installed) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => {
                format!("put the plugin in {}, or remove its grants", self.plugin_dir.display())
            }
        };
        Fault::new(format!("there are grants for `{name}`, and no such plugin"), fix)
            .at(self.config.place(&["grants", name.as_str()]))
    }

    fn load_one(&self, name: String, origin: Origin, lock: &Lock) -> Entry {
        let mut entry = Entry { name, ..Entry::default() };
        let declared = match origin {
            Origin::BuiltIn(plugin) => Declared::built_in(plugin),
            Origin::Manifest(path) => Declared::read(entry.path.insert(path)),
            Origin::Misplaced(fault) => {
                entry.path = fault.place.as_ref().map(|place| place.file.clone());
                Err(fault.into())
            }
        };
        let standing = declared.and_then(|declared| self.examine(&mut entry, declared, lock));
        entry.standing = entry.faults.keep(standing).unwrap_or_default();
        entry
    }

    /// Fills in `entry`. A fault that stops all further checks is returned; the rest are added to it.
    fn examine(
        &self,
        entry: &mut Entry,
        declared: Declared,
        lock: &Lock,
    ) -> Result<Standing, Faults> {
        let is_built_in = entry.path.is_none();
        check_name(&entry.name, &declared)?;
        entry.manifest = Some(declared.manifest.clone());
        self.grant(entry, &declared);
        let is_off = is_built_in && !entry.capabilities.slots().iter().any(|slot| slot.is_offered);
        if is_off {
            entry.faults = Faults::default();
            // Compiling it would tell doctor nothing, unless something names its tools.
            if self.purpose == Purpose::Run || !(self.is_named)(&entry.name) {
                return Ok(Standing::Off);
            }
        }

        let package = declared.verify()?;
        let is_authors = matches!(&self.staged, Some(Staged::InDevelopment { name, .. }) if *name == package.manifest.name);
        let distrust =
            if is_built_in || is_authors { None } else { self.distrust(entry, &package, lock)? };
        let is_trusted = distrust.is_none();
        let unready = distrust
            .map(Standing::Untrusted)
            .or((!entry.faults.0.is_empty()).then_some(Standing::Broken));
        if let (Purpose::Run, Some(unready)) = (self.purpose, &unready) {
            host_sandbox::inspect(&package.component)
                .map_err(|error| unloadable(&package, &error))?;
            return Ok(unready.clone());
        }

        let linked = self.sandbox.load(&package.component, package.manifest.sha256);
        let program = linked.map_err(|error| unloadable(&package, &error))?;
        if is_trusted || self.purpose == Purpose::Review {
            self.describe(entry, &package, &program)?;
        }
        entry.resource_files = package.resources.len();
        if let (None, 1.., Some(capabilities)) =
            (&unready, entry.resource_files, Arc::get_mut(&mut entry.capabilities))
        {
            capabilities.mount_resources(resources::materialise(
                &package.resources,
                package.pin,
                &self.cache_dir,
            )?);
        }
        Ok(match unready {
            _ if is_off => Standing::Off,
            Some(unready) => unready,
            None if !entry.faults.0.is_empty() => Standing::Broken,
            None => Standing::Ready(Arc::new(Plugin {
                name: package.manifest.name,
                pin: package.pin,
                code: crate::Code::Component(program),
                capabilities: Arc::clone(&entry.capabilities),
                limits: entry.limits,
                reach: Vec::new(),
                callees: Vec::new(),
            })),
        })
    }

    /// Why the plugin is not trusted, if it is not. A signature is checked only on the way to a pin.
    fn distrust(
        &self,
        entry: &mut Entry,
        package: &Package,
        lock: &Lock,
    ) -> Result<Option<Fault>, Fault> {
        let admit = |pinned: &Pinned| {
            let admitted = self.signing.admit(&package.manifest.name, pinned.signer.as_ref());
            admitted.map(|()| pinned.clone()).map_err(|fault| fault.in_file(package.source.path()))
        };
        let trusted = match self.pins {
            Pins::Present => lock.check(package),
            Pins::AlsoEarlier => lock.check_released(package),
        }
        .and_then(admit);
        entry.pinned = match &trusted {
            _ if self.purpose == Purpose::Review
                && (trusted.is_err() || package.signature()?.is_some()) =>
            {
                Some(Pinned { signer: self.signing.judge(package)?, ..package.into() })
            }
            trusted => trusted.clone().ok(),
        };
        Ok(trusted.err())
    }

    fn describe(
        &self,
        entry: &mut Entry,
        package: &Package,
        program: &Program,
    ) -> Result<(), Faults> {
        let described = Handle::current().block_on(program.describe(entry.limits));
        let description = described.map_err(|error| unloadable(package, &error))?;
        let schema = description.settings_schema.map(Schema::new).transpose();
        let schema = schema.map_err(|error| {
            unloadable(package, &LoadError::Describe(format!("its settings schema is {error}")))
        })?;
        entry.left_out = description.left_out;
        entry.tools = tools::check(package, description.tools, &entry.left_out)?;
        if let Err(problem) = entry.capabilities.check_settings(schema.as_ref()) {
            let name = &entry.name;
            let fault = Fault::new(
                format!("the settings of `{name}` do not fit it: {problem}"),
                format!("correct `settings` in [grants.{name}]"),
            );
            entry.faults.push(fault.at(self.config.place(&["grants", name, "settings"])));
        }
        Ok(())
    }

    /// Pairs the plugin's needs with its grants.
    fn grant(&self, entry: &mut Entry, declared: &Declared) {
        let Declared { manifest, source, .. } = declared;
        let mut grants = self.grants.get(&manifest.name).cloned().unwrap_or_default();
        let workspace_slot =
            manifest.needs.dirs.get_key_value(WORKSPACE_SLOT).filter(|_| entry.path.is_none());
        if let Some(((slot, _), Workspace { path, access })) =
            workspace_slot.zip(self.workspace.clone())
        {
            grants.dirs.insert(slot.clone(), DirGrant { path, access });
        }
        entry.limits = self.limits.set(grants.limits).lower(manifest.limits);
        let site = Site {
            plugin: &manifest.name,
            manifest: source,
            config: &self.config,
            grants: &grants,
            limits: entry.limits,
            network: &self.network,
            protected: &self.protected,
        };
        let configured = Capabilities::configure(&manifest.needs, &site);
        (entry.capabilities, entry.faults, entry.surplus) =
            (Arc::new(configured.capabilities), configured.faults, configured.surplus);
    }
}

fn check_name(file_name: &str, declared: &Declared) -> Result<(), Fault> {
    let name = &declared.manifest.name;
    if declared.manifest.needs.dirs.contains_key(RESOURCES) {
        let fault = Fault::new(
            format!("/{RESOURCES} is where a plugin's resource files appear"),
            "give the need another name",
        );
        return Err(fault.at(declared.source.place(&["needs", "dirs", RESOURCES])));
    }
    if name.as_str() == file_name {
        return Ok(());
    }
    let message = format!("the plugin is named `{name}`, and its file says `{file_name}`");
    let fix = format!("name the manifest {name}.toml, or put it in {name}/plugin.toml");
    Err(Fault::new(message, fix).at(declared.source.place(&["name"])))
}

fn unloadable(package: &Package, error: &LoadError) -> Faults {
    let message = format!("{} {error}", package.manifest.component.display());
    Fault::new(message, error.fix()).at(package.source.place(&["component"])).into()
}
