use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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
    /// The bundle's grants that the site does not get, as TOML for the operator to paste or not.
    pub withheld: String,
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
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| disk::unwritable(path, &error))?;
        let transaction = Transaction::begin(path, &user_dirs)?;
        let bundled = source(&bundle.archive, CONFIG_FILE)?;
        let text = match site {
            Some(site) => {
                let lock = Lock::read(&site.lock_path())?;
                let earlier = offered_before(path, &user_dirs);
                merge::merge(&site.source, &bundled, |plugin| {
                    lock.plugins.contains_key(plugin) || earlier.iter().any(|name| name == plugin)
                })?
            }
            None => merge::first(&bundled)?,
        };
        let config = Config::from_source(Source::new(path, &text), user_dirs)?;
        let mut installation = Self {
            withheld: merge::withheld(&config.source, &bundled),
            config,
            pins: BTreeMap::new(),
            transaction,
        };
        installation.stage_plugins(bundle)?;
        installation.stage_files(bundle)?;
        installation.note_offered_grants(&bundled)?;
        installation.transaction.write(path, text.as_bytes())?;
        Ok(installation)
    }

    /// Releases are added last, so that one whose pins a kill has kept from the lock is still new the next time.
    pub async fn commit(self, bundle: &Verified) -> Result<(), Error> {
        let harness = Harness::new(self.config);
        let (releases, earlier) = super::releases::unpack(bundle, &harness).await?;
        KnownConfigs::add(&harness.config().user_dirs, harness.config().source.path())?;
        let pins = self.pins.into_iter().map(|(plugin, pinned)| (plugin, Pinning::Present(pinned)));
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
        for name in lock.plugins.keys() {
            let prefix = format!("plugins/{name}/");
            let files = bundle.archive.files.iter().filter_map(|(file, bytes)| {
                Some((file.strip_prefix(&prefix)?.to_owned(), bytes.clone()))
            });
            let staged = self.transaction.stage(&plugin_dir.join(name.as_str()))?;
            Archive { files: files.collect(), signature: None }.unpack(&staged)?;
            let package = Package::read(&staged.join(MANIFEST_FILE))?;
            lock.check(&package)?;
            if own.revoked.contains(&package.pin) && own.plugins.contains_key(name) {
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
            .flat_map(|command| command.code_files());
        let granted: Vec<_> = granted.filter_map(inner_name).collect();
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
            #[cfg(unix)]
            if programs.contains(&name) {
                let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
                std::fs::set_permissions(&staged, executable)
                    .map_err(|error| disk::unwritable(&staged, &error))?;
            }
        }
        Ok(())
    }

    /// Built-in plugins have no pin by which to tell that the site has had them, and turned them off.
    fn note_offered_grants(&mut self, bundled: &Source) -> Result<(), Fault> {
        let (path, user_dirs) = (self.config.source.path(), &self.config.user_dirs);
        let mut offered = offered_before(path, user_dirs);
        offered.extend(merge::grants(bundled).keys().cloned());
        offered.sort();
        offered.dedup();
        disk::create_private_folder(&user_dirs.state)
            .map_err(|error| disk::unwritable(&user_dirs.state, &error))?;
        self.transaction
            .write(&offered_path(path, user_dirs), offered.join("\n").as_bytes())
            .map(drop)
    }
}

/// The plugins for which a bundle has offered this site grants.
fn offered_before(config: &Path, user_dirs: &UserDirs) -> Vec<String> {
    std::fs::read_to_string(offered_path(config, user_dirs))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn offered_path(config: &Path, user_dirs: &UserDirs) -> PathBuf {
    let name = host_core::Digest::of(disk::resolve(config).as_os_str().as_encoded_bytes());
    user_dirs.state.join("offered-grants-1").join(name.to_string())
}
