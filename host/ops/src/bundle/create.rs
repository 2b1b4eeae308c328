use std::path::Path;

use host_catalog::Lock;
use host_catalog::archive::{Archive, Files, inner_name};
use host_catalog::signature::SecretKey;
use host_core::{Fault, Faults, HOST, ReleaseName, Secret, disk};
use host_harness::{CONFIG_FILE, Config, Error, Harness};

use super::{FORMAT_VERSION, INDEX_FILE, Index, LOCK_FILE};
use crate::packing::{self, LARGEST_FILE};

/// Writes the config, the trusted plugins and the files that the config refers to. This machine
/// need not have the secrets, models or folders.
pub async fn create(
    harness: &Harness,
    releases: &[ReleaseName],
    output: &Path,
    key: &Path,
) -> Result<Index, Error> {
    let config = harness.config();
    if !config.exists {
        return Err(Fault::new(
            "there is no config to bundle",
            format!("write one with `{HOST} init`"),
        )
        .into());
    }
    let mut bundle = Contents {
        config,
        files: Files::new(),
        index: Index { version: FORMAT_VERSION, ..Index::default() },
    };
    bundle.add_plugins()?;
    bundle.add_references()?;
    bundle.add_graphs_and_skills()?;
    let Contents { mut files, mut index, .. } = bundle;
    index.releases = super::releases::pack(harness, releases, &mut files).await?;
    index.supply.sort();
    index.supply.dedup();
    let index_text = toml::to_string_pretty(&index)
        .map_err(|error| Fault::new(error.to_string(), "report this as a bug"))?;
    files.extend([
        (INDEX_FILE.to_owned(), index_text.into()),
        (CONFIG_FILE.to_owned(), config.source.text().into()),
    ]);
    refuse_secrets(config, &files)?;

    let mut archive = Archive { files, signature: None };
    archive.signature = Some(SecretKey::read(key)?.sign(&archive.sums(), "bundle"));
    archive.write(output)?;
    Ok(index)
}

struct Contents<'a> {
    config: &'a Config,
    files: Files,
    index: Index,
}

impl Contents<'_> {
    fn add_plugins(&mut self) -> Result<(), Faults> {
        let mut lock = Lock::default();
        lock.plugins = Lock::read(&self.config.lock_path())?.plugins;
        let granted = self
            .config
            .settings
            .grants
            .keys()
            .filter(|name| !host_catalog::is_built_in(name.as_str()));
        for name in
            lock.plugins.keys().chain(granted.filter(|name| !lock.plugins.contains_key(*name)))
        {
            let (manifest, files) = packing::installed(self.config, &lock, name)?;
            self.files.extend(
                files.into_iter().map(|(file, bytes)| (format!("plugins/{name}/{file}"), bytes)),
            );
            self.index.plugins.push(format!("{name} {}", manifest.version));
        }
        self.files.insert(LOCK_FILE.to_owned(), lock.to_text().into());
        Ok(())
    }

    fn add_graphs_and_skills(&mut self) -> Result<(), Faults> {
        let (graphs, skills) = (self.config.all_graphs()?, packing::skill_files(self.config));
        let folder = disk::resolve(self.config.source.folder());
        for file in graphs.into_keys().chain(skills.iter().map(|file| disk::resolve(file))) {
            let carried = self.carry("the file", file.strip_prefix(&folder).unwrap_or(&file))?;
            self.index.texts.extend(carried);
        }
        self.index.texts.sort();
        Ok(())
    }

    fn add_references(&mut self) -> Result<(), Fault> {
        let settings = &self.config.settings;
        for ca_file in settings.ca_files() {
            self.carry("the CA file", ca_file)?;
        }
        let mut supply = Vec::new();
        supply.extend(settings.secret_sources().map(|source| format!("secret: {source}")));
        supply.extend(settings.models.values().map(|model| format!("model: {model}")));
        supply.extend(
            settings
                .embeddings()
                .map(|model| format!("model: {} at {}", model.model, model.base_url)),
        );
        supply.extend(
            settings.indexes.values().map(|index| format!("folder: {}", index.path.display())),
        );
        for grants in settings.grants.values() {
            supply.extend(
                grants.dirs.values().map(|grant| format!("folder: {}", grant.path.display())),
            );
            supply.extend(
                grants
                    .http
                    .values()
                    .flat_map(|grant| grant.addresses())
                    .map(|address| format!("server: {address}")),
            );
            let databases = grants.sql.values().filter_map(|grant| {
                grant.url.clone().or_else(|| Some(grant.path.as_ref()?.display().to_string()))
            });
            supply.extend(databases.map(|database| format!("database: {database}")));
            let passed = grants.env.iter().filter(|(_, grant)| grant.value.is_none());
            supply.extend(passed.map(|(name, grant)| {
                format!("variable: {}", grant.from.as_deref().unwrap_or(name.as_str()))
            }));
            for command in grants.commands.values() {
                supply.extend(command.cwd.iter().map(|cwd| format!("folder: {}", cwd.display())));
                supply.extend(
                    command
                        .program_file()
                        .is_none()
                        .then(|| format!("program: {}", command.program.display())),
                );
                for file in command.code_files(&self.config.source) {
                    let carried = self.carry("the program", &file)?;
                    self.index.programs.extend(carried);
                }
            }
        }
        self.index.supply.extend(supply);
        Ok(())
    }

    /// Takes a file that lies in the config's folder, and gives its name. Any other is the site's to supply.
    fn carry(&mut self, what: &str, path: &Path) -> Result<Option<String>, Fault> {
        let name = inner_name(path).filter(|_| !path.starts_with("~"));
        match &name {
            Some(name) => drop(self.files.insert(
                format!("files/{name}"),
                disk::read(what, &self.config.source.resolve(path), LARGEST_FILE)?,
            )),
            None => self.index.supply.push(format!("file: {}", path.display())),
        }
        Ok(name)
    }
}

/// Looks for each secret that this machine has, in case it was pasted into a comment or a script.
fn refuse_secrets(config: &Config, files: &Files) -> Result<(), Fault> {
    let leak = |name: &str, what: &dyn std::fmt::Display| {
        Fault::new(format!("{name} holds {what}, and no bundle carries a secret"), "take it out")
    };
    for source in config.settings.secret_sources() {
        let Some(secret) = source.read("env", &config.source).ok().filter(Secret::is_distinctive)
        else {
            continue;
        };
        if let Some((name, _)) = files
            .iter()
            .find(|(_, bytes)| memchr::memmem::find(bytes, secret.expose().as_bytes()).is_some())
        {
            return Err(leak(name, &format_args!("the secret of {source}")));
        }
    }
    let mut carried = files.iter().filter(|(name, _)| name.starts_with("files/"));
    if let Some((name, _)) =
        carried.find(|(_, bytes)| memchr::memmem::find(bytes, b"PRIVATE KEY-----").is_some())
    {
        return Err(leak(name, &"a private key"));
    }
    let mut databases = config.settings.grants.values().flat_map(|grants| grants.sql.values());
    databases
        .try_for_each(|grant| grant.check_url())
        .map_err(|fault| fault.in_file(config.source.path()))
}
