use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use host_core::{Fault, Faults, PluginName, Source, Workspace, disk, text};
use host_sandbox::capability::dirs::DirGrant;
use host_sandbox::{Capabilities, Grants, Limits, LoadError, Program, Protected, Sandbox, Site};
use tokio::runtime::Handle;

use crate::package::Declared;
use crate::scan::{Origin, scan};
use crate::{Catalog, Entry, Lock, Package, Plugin, Standing, tools};

/// The need that `--dir` fills, for built-in plugins alone.
const WORKSPACE_SLOT: &str = "workspace";

#[derive(Clone)]
pub struct Loader {
    pub sandbox: Sandbox,
    pub config: Arc<Source>,
    pub plugin_dir: PathBuf,
    pub lock_path: PathBuf,
    pub grants: Arc<BTreeMap<PluginName, Grants>>,
    pub limits: Limits,
    pub protected: Protected,
    pub workspace: Option<Workspace>,
    pub purpose: Purpose,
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
    /// Loads the plugins whose names `wanted` accepts, side by side. The others' files are not read.
    pub async fn load(mut self, wanted: impl Fn(&str) -> bool) -> Catalog {
        let (found, mut faults) = scan(&self.plugin_dir);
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
        let wanted: Vec<_> = found.into_iter().filter(|(name, _)| wanted(name)).collect();
        let loading = stream::iter(wanted).map(|(name, origin)| {
            let (loader, lock) = (Arc::clone(&loader), Arc::clone(&lock));
            tokio::task::spawn_blocking(move || loader.load_one(name, origin, &lock))
        });
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        let loaded: Vec<_> = loading.buffered(threads).collect().await;
        let crashed = |error| {
            Fault::new(format!("loading a plugin crashed: {error}"), "report this as a bug")
        };
        let entries =
            loaded.into_iter().filter_map(|entry| faults.keep(entry.map_err(crashed))).collect();
        Catalog { entries, faults }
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
        let is_off = self.grant(entry, &declared) && is_built_in;
        if is_off {
            entry.faults = Faults::default();
            if self.purpose == Purpose::Run {
                return Ok(Standing::Off);
            }
        }

        let package = declared.verify()?;
        entry.pinned = Some((&package).into());
        let distrust = lock.check(&package).err().filter(|_| !is_built_in);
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
            describe(entry, &package, &program)?;
        }
        Ok(match unready {
            _ if is_off => Standing::Off,
            Some(unready) => unready,
            None => Standing::Ready(Arc::new(Plugin {
                name: package.manifest.name,
                pin: package.pin,
                program,
                capabilities: Arc::clone(&entry.capabilities),
                limits: entry.limits,
            })),
        })
    }

    /// Pairs the plugin's needs with its grants. Returns whether it was granted nothing at all.
    fn grant(&self, entry: &mut Entry, declared: &Declared) -> bool {
        let Declared { manifest, source, .. } = declared;
        let mut grants = self.grants.get(&manifest.name).cloned().unwrap_or_default();
        let workspace_slot =
            manifest.needs.dirs.get_key_value(WORKSPACE_SLOT).filter(|_| entry.path.is_none());
        if let Some(((slot, _), Workspace { path, access })) =
            workspace_slot.zip(self.workspace.clone())
        {
            grants.dirs.insert(slot.clone(), DirGrant { path, access });
        }
        let site = Site {
            plugin: &manifest.name,
            manifest: source,
            config: &self.config,
            protected: &self.protected,
        };
        let (capabilities, faults) = Capabilities::configure(&manifest.needs, &grants, &site);
        (entry.capabilities, entry.faults) = (Arc::new(capabilities), faults);
        entry.limits = self.limits.set(grants.limits).lower(manifest.limits);
        grants.is_empty()
    }
}

fn check_name(file_name: &str, declared: &Declared) -> Result<(), Fault> {
    let name = &declared.manifest.name;
    if name.as_str() == file_name {
        return Ok(());
    }
    let message = format!("the plugin is named `{name}`, and its file says `{file_name}`");
    let fix = format!("name the manifest {name}.toml, or put it in {name}/plugin.toml");
    Err(Fault::new(message, fix).at(declared.source.place(&["name"])))
}

fn describe(entry: &mut Entry, package: &Package, program: &Program) -> Result<(), Faults> {
    let described = Handle::current().block_on(program.describe(entry.limits));
    let description = described.map_err(|error| unloadable(package, &error))?;
    entry.left_out = description.left_out;
    entry.tools = tools::check(package, description.tools, entry.capabilities.access())?;
    Ok(())
}

fn unloadable(package: &Package, error: &LoadError) -> Faults {
    let message = format!("{} {error}", package.manifest.component.display());
    Fault::new(message, error.fix()).at(package.source.place(&["component"])).into()
}
