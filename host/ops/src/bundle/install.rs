use std::collections::BTreeMap;
use std::path::Path;

use host_catalog::archive::{Archive, inner_name};
use host_catalog::{Lock, MANIFEST_FILE, Package, Pinned};
use host_core::{Fault, Faults, HOST, PluginName, Source, disk};
use host_harness::{CONFIG_FILE, Config, Error, Harness, KnownConfigs, Transaction, UserDirs};

use super::{LOCK_FILE, Verified, merge, source};
use crate::install;
use crate::trust::{self, Pinning};

/// A bundle that is staged in a site. Dropping this changes nothing.
pub struct Installation {
    /// The config as it will be.
    pub config: Config,
    /// The bundle's grants and audiences that the site does not get, as TOML for the operator to paste or not.
    pub withheld: String,
    /// Plugins of the bundle that the site has removed, and does not get again.
    pub left_out: Vec<PluginName>,
    /// Those that it has in an earlier version than the site.
    pub older: Vec<PluginName>,
    /// Built-in plugins have no pin by which to tell that the site has had them, and turned them off.
    offered: Vec<PluginName>,
    pins: BTreeMap<PluginName, Pinned>,
    transaction: Transaction,
}

impl Installation {
    /// `site` is the config at `path`, if there is one.
    pub fn stage(
        bundle: &Verified,
        path: &Path,
        site: Option<&Config>,
        user_dirs: UserDirs,
    ) -> Result<Self, Faults> {
        disk::create_parent(path).map_err(|error| disk::unwritable(path, &error))?;
        let transaction = Transaction::begin(path, &user_dirs)?;
        let bundled = source(&bundle.archive, CONFIG_FILE)?;
        let text = match site {
            Some(site) => {
                let lock = Lock::read(&site.lock_path())?;

                merge::merge(&site.source, &bundled, |plugin| {
                    lock.plugins.contains_key(plugin) || lock.offered.contains(plugin)
                })?
            }
            None => merge::first(&bundled)?,
        };
        let config = Config::from_source(Source::new(path, &text), user_dirs)?;
        let mut installation = Self {
            withheld: merge::withheld(&config.source, &bundled),
            config,
            left_out: Vec::new(),
            older: Vec::new(),
            offered: merge::grants(&bundled).keys().filter_map(|name| name.parse().ok()).collect(),
            pins: BTreeMap::new(),
            transaction,
        };
        installation.stage_plugins(bundle)?;
        installation.stage_files(bundle)?;

        installation.transaction.write(path, text.as_bytes())?;
        Ok(installation)
    }

    /// Releases are added last, so that one whose pins a kill has kept from the lock is still new the next time.
    pub async fn commit(self, bundle: &Verified) -> Result<(), Error> {
        let harness = Harness::new(self.config);
        let (releases, earlier) = super::releases::unpack(bundle, &harness).await?;
        KnownConfigs::add(&harness.config().user_dirs, harness.config().source.path())?;
        let pins = self.pins.into_iter().map(|(plugin, pinned)| (plugin, Pinning::Present(pinned)));
        let pins = pins.chain(self.offered.into_iter().map(|plugin| (plugin, Pinning::Offered)));
        trust::commit(
            &harness,
            self.transaction,
            pins.chain(
                earlier.into_iter().map(|(plugin, pinned)| (plugin, Pinning::Earlier(pinned))),
            ),
        )
        .await?;
        for release in &releases {
            trust::keep_name(harness.config())?;
            harness.releases().await?.add(release, harness.user()).await?;
        }
        Ok(())
    }

    fn stage_plugins(&mut self, bundle: &Verified) -> Result<(), Faults> {
        let (lock, plugin_dir) =
            (Lock::parse(&source(&bundle.archive, LOCK_FILE)?)?, self.config.plugin_dir());
        std::fs::create_dir_all(&plugin_dir)
            .map_err(|error| disk::unwritable(&plugin_dir, &error))?;
        let own = Lock::read(&self.config.lock_path())?;
        for (name, bundled) in &lock.plugins {
            if own.revoked.contains(&bundled.pin) && !own.plugins.contains_key(name) {
                self.left_out.push(name.clone());
                continue;
            }
            let prefix = format!("plugins/{name}/");
            let files = bundle.archive.files.iter().filter_map(|(file, bytes)| {
                Some((file.strip_prefix(&prefix)?.to_owned(), bytes.clone()))
            });
            let staged = self.transaction.stage(&plugin_dir.join(name.as_str()))?;
            Archive { files: files.collect(), signature: None }.unpack(&staged)?;
            let package = Package::read(&staged.join(MANIFEST_FILE))?;
            lock.check(&package)?;
            if own.revoked.contains(&package.pin) {
                let message = format!(
                    "the bundle has `{name}` {}, which this site has revoked",
                    package.manifest.version
                );
                return Err(Fault::new(message, format!("get a bundle with a later version, or trust that one again with `{HOST} plugin add`")).into());
            }
            let pinned = Pinned {
                signer: self.config.signing_policy().judge(&package)?,
                ..Pinned::from(&package)
            };
            if own.plugins.get(name).is_some_and(|present| present.version > pinned.version) {
                self.older.push(name.clone());
            }
            install::retire(&mut self.transaction, &self.config, name);
            self.pins.insert(name.clone(), pinned);
        }
        Ok(())
    }

    /// A CA file that the site has is its own. A program, a graph or a skill is the bundle's to replace.
    fn stage_files(&mut self, bundle: &Verified) -> Result<(), Fault> {
        let settings = &self.config.settings;
        let granted = settings
            .grants
            .values()
            .flat_map(|grants| grants.commands.values())
            .flat_map(|command| command.code_files(&self.config.source));
        let granted: Vec<_> = granted.filter_map(|file| inner_name(&file)).collect();
        // One whose grant is withheld is put in place too, unless that would replace a file of the site's.
        let is_wanted = |name: &String| {
            granted.contains(name) || !self.config.source.folder().join(name).exists()
        };
        let programs: Vec<_> = bundle
            .index
            .programs
            .iter()
            .filter_map(|name| inner_name(name.as_ref()))
            .filter(is_wanted)
            .collect();
        let authorities = settings
            .ca_files()
            .filter_map(|path| inner_name(path))
            .filter(|name| !self.config.source.folder().join(name).exists());
        let texts =
            bundle.index.texts.iter().filter_map(|name| inner_name(name.as_ref())).filter(|name| {
                let file = self.config.source.folder().join(name);
                !file.exists()
                    || file.starts_with(self.config.skill_dir())
                    || host_graph::Definition::read(&file).is_ok()
            });
        for name in authorities
            .chain(texts)
            .chain(programs.iter().cloned())
            .collect::<std::collections::BTreeSet<_>>()
        {
            let Some(bytes) = bundle.archive.files.get(&format!("files/{name}")) else {
                continue;
            };
            let staged = self.transaction.write(&self.config.source.folder().join(&name), bytes)?;
            if programs.contains(&name) {
                disk::make_executable(&staged)
                    .map_err(|error| disk::unwritable(&staged, &error))?;
            }
        }
        Ok(())
    }
}
