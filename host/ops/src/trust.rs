//! Pinning plugins, after the operator has seen what each can reach.

use host_catalog::{Entry, Lock, Pinned, Purpose, Standing};
use host_core::{Act, AuditRecord, Fault, Faults, HOST, PluginName, text};
use host_harness::{Config, Error, Harness, Transaction};

use crate::PluginReport;

pub enum Which {
    All,
    Named(Vec<PluginName>),
}

/// What there is to decide on.
#[derive(Default)]
pub struct Review {
    pub candidates: Vec<Candidate>,
    pub already_trusted: Vec<String>,
    /// Why the others cannot be trusted.
    pub faults: Faults,
}

/// A plugin as it was shown. What is pinned is this, whatever its files hold by then.
pub struct Candidate {
    pub report: PluginReport,
    /// What will still keep it from running, such as a need with no grant.
    pub remaining: Faults,
    pub(crate) name: PluginName,
    pub(crate) pinned: Pinned,
}

impl Candidate {
    /// `None` if the plugin did not get as far as describing its tools.
    pub(crate) fn of(entry: &Entry, config: &Config) -> Option<Self> {
        let (manifest, pinned) = (entry.manifest.as_ref()?, entry.pinned.clone()?);
        let remaining = entry.faults.clone();
        (!entry.tools.is_empty()).then(|| Self {
            report: PluginReport::new(entry, config),
            remaining,
            name: manifest.name.clone(),
            pinned,
        })
    }
}

pub async fn review(harness: &Harness, which: &Which) -> Result<Review, Faults> {
    let named = match which {
        Which::All => None,
        Which::Named(names) => Some(names),
    };
    let wanted =
        |plugin: &str| named.is_none_or(|names| names.iter().any(|name| name.as_str() == plugin));
    Lock::read(&harness.config().lock_path())?;
    let catalog = harness.catalog(Purpose::Review, None, wanted).await?;
    let mut review = Review::default();
    for name in named.into_iter().flatten().filter(|name| catalog.entry(name.as_str()).is_none()) {
        let folder = harness.config().plugin_dir();
        let fix = format!("put its manifest at {name}.toml or {name}/plugin.toml there");
        review
            .faults
            .push(Fault::new(format!("there is no plugin `{name}` in {}", folder.display()), fix));
    }
    for entry in catalog
        .entries
        .iter()
        .filter(|entry| wanted(&entry.name) && (entry.path.is_some() || named.is_some()))
    {
        match (&entry.standing, Candidate::of(entry, harness.config())) {
            _ if entry.path.is_none() => review.already_trusted.push(entry.name.clone()),
            (Standing::Untrusted(_), Some(candidate)) => review.candidates.push(candidate),
            (_, Some(_)) => review.already_trusted.push(entry.name.clone()),
            (_, None) => review.faults.extend(entry.faults.clone()),
        }
    }
    Ok(review)
}

pub async fn pin(harness: &Harness, candidates: &[Candidate]) -> Result<(), Error> {
    let pins = candidates
        .iter()
        .map(|candidate| (candidate.name.clone(), Pinning::Present(candidate.pinned.clone())));
    commit(harness, begin(harness.config())?, pins).await
}

pub(crate) fn begin(config: &Config) -> Result<Transaction, Fault> {
    let path = config.path().ok_or_else(|| {
        Fault::new("there is no set-up to change", format!("write one with `{HOST} init`"))
    })?;
    Transaction::begin(path, &config.user_dirs)
}

/// Takes back the earlier pins of one version, so that no release runs it.
pub async fn revoke(harness: &Harness, plugin: &PluginName, version: &str) -> Result<(), Error> {
    let transaction = begin(harness.config())?;
    let earlier =
        Lock::read(&harness.config().lock_path())?.earlier.remove(plugin).unwrap_or_default();
    let meant: Vec<_> = earlier
        .iter()
        .filter(|pinned| pinned.version.to_string() == version)
        .map(|pinned| (plugin.clone(), Pinning::Revoked(pinned.pin)))
        .collect();
    if meant.is_empty() {
        let versions: Vec<_> = earlier.iter().map(|pinned| pinned.version.to_string()).collect();
        let fix = format!(
            "{}; `{HOST} plugin remove {plugin}` revokes every version",
            text::suggest(version, versions.iter().map(String::as_str))
        );
        return Err(
            Fault::new(format!("`{plugin}` has no earlier pin of version {version}"), fix).into()
        );
    }
    commit(harness, transaction, meant).await
}

/// Writes down the name that the set-up's releases are stored under, where that is a path and so would change with a move.
pub(crate) fn keep_name(config: &Config) -> Result<(), Faults> {
    let name = Some(config.queue())
        .filter(|name| config.exists && std::path::Path::new(name).is_absolute());
    if name.is_none() || Lock::read(&config.lock_path())?.set_up == name {
        return Ok(());
    }
    let mut transaction = begin(config)?;
    let mut lock = Lock::read(&config.lock_path())?;
    lock.set_up = name;
    transaction.write(&config.lock_path(), lock.to_text().as_bytes())?;
    Ok(transaction.commit()?)
}

pub(crate) enum Pinning {
    Present(Pinned),
    /// For releases alone.
    Earlier(Pinned),
    Revoked(host_core::Digest),
    Removed,
    /// A bundle has offered it grants.
    Offered,
}

/// Sets or removes pins, as one change with whatever else is in the transaction.
pub(crate) async fn commit(
    harness: &Harness,
    mut transaction: Transaction,
    pins: impl IntoIterator<Item = (PluginName, Pinning)>,
) -> Result<(), Error> {
    let (store, path) = (harness.store().await?, harness.config().lock_path());
    let mut lock = Lock::read(&path)?;
    for (plugin, pinning) in pins {
        let act = match pinning {
            Pinning::Present(pinned @ Pinned { pin, .. }) => {
                lock.set(&plugin, Some(pinned));
                Act::Trusted { plugin, pin }
            }
            Pinning::Earlier(pinned) if lock.revoked.contains(&pinned.pin) => continue,
            Pinning::Earlier(pinned @ Pinned { pin, .. }) => {
                lock.keep(&plugin, pinned);
                Act::Trusted { plugin, pin }
            }
            Pinning::Revoked(pin) => {
                lock.revoke(&plugin, pin);
                Act::Revoked { plugin, pin }
            }
            Pinning::Offered => {
                lock.offered.insert(plugin);
                continue;
            }
            Pinning::Removed => {
                lock.set(&plugin, None);
                Act::Removed { plugin }
            }
        };
        store.audit(AuditRecord::now(harness.user().clone(), act));
    }
    // Recorded first: a record of a change that failed is better than a change with no record.
    store.flush().await?;
    transaction.write(&path, lock.to_text().as_bytes())?;
    Ok(transaction.commit()?)
}

/// Every setting of a config, without the comments and layout that could hide one.
pub fn settings_of(config: &Config) -> String {
    let parsed = config.source.text().parse::<toml::Table>();
    parsed.map_or_else(|error| text::with_causes(&error), |table| table.to_string())
}
