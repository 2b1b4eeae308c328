//! `host.toml`: finding it, reading it, and the paths that follow from it.

mod known;
pub(crate) mod serving;
mod settings;
mod store;
mod transaction;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use host_catalog::SigningPolicy;
use host_core::{Digest, Fault, Faults, HOST, Source, disk};
use host_sandbox::Protected;
use host_sandbox::capability::secrets::SecretSource;

pub use self::known::KnownConfigs;
pub use self::settings::{AgentSettings, MemorySettings, Settings};
pub use self::transaction::Transaction;
use crate::UserDirs;

pub const CONFIG_FILE: &str = "host.toml";
pub const LOCK_FILE: &str = "host.lock";

/// A `host.toml` that has been read. See [`Config::find`] and [`Config::from_source`].
#[derive(Clone, Debug)]
pub struct Config {
    pub source: Arc<Source>,
    pub settings: Settings,
    pub user_dirs: UserDirs,
    /// False where there is no file, and every setting has its default.
    pub exists: bool,
    /// An author's own plugin and its manifest, which runs with no pin. No file can set this.
    pub in_development: Option<(host_core::PluginName, PathBuf)>,
    /// The release whose behaviour `settings` has, in place of the file's.
    pub release: Option<Arc<crate::Release>>,
    /// The config as its file has it, where `settings` differ from that.
    pub site: Option<Arc<Config>>,
    /// See [`Self::own_queue`].
    pub name: OnceLock<String>,
    /// See [`Self::graph_files`].
    pub graph_files: OnceLock<Vec<PathBuf>>,
}

/// A config, and whether it may be obeyed.
pub struct Found {
    /// Without its faulty entries.
    pub config: Config,
    pub faults: Faults,
    /// It lies in the working directory, and this user never took it as their own.
    pub is_strangers: bool,
}

impl Found {
    /// The config, if it is sound and may be obeyed.
    pub fn accept(self) -> Result<Config, Faults> {
        match self.strangers_fault() {
            Some(fault) => Err(fault.into()),
            None => self.faults.or(self.config),
        }
    }

    /// Why it may not be obeyed, if it is a stranger's.
    pub fn strangers_fault(&self) -> Option<Fault> {
        let fault = Fault::new(
            "the host.toml in this folder has not been trusted, and may be a stranger's",
            format!(
                "see its grants and models, and trust it, with `{HOST} plugin trust`; or name a config with --config"
            ),
        );
        self.is_strangers.then(|| fault.in_file(self.config.source.path()))
    }
}

impl Config {
    /// Reads `explicit`, else the working directory's config, else the user's own, else none.
    pub fn find(explicit: Option<&Path>, user_dirs: UserDirs) -> Result<Found, Faults> {
        let here = disk::absolute(explicit.unwrap_or(Path::new(CONFIG_FILE)))?;
        let own = user_dirs.config.join(CONFIG_FILE);
        Transaction::recover(&here, &user_dirs)?;
        if explicit.is_some() {
            return Self::read(&here, user_dirs);
        }
        Transaction::recover(&own, &user_dirs)?;
        // One in the wrong letter case is read too, so that the fault can say so.
        if disk::other_case(&here).is_some() {
            let found = Self::read(&here, user_dirs)?;
            return Ok(Found { is_strangers: !KnownConfigs::knows(&found.config)?, ..found });
        }
        if disk::other_case(&own).is_some() {
            return Self::read(&own, user_dirs);
        }
        let config = Self {
            exists: false,
            ..Self::new(Source::new(own, ""), Settings::default(), user_dirs)
        };
        Ok(Found { config, faults: Faults::default(), is_strangers: false })
    }

    /// The sound config at exactly this path, if there is a file.
    pub fn find_at(path: &Path, user_dirs: UserDirs) -> Result<Option<Self>, Faults> {
        Transaction::recover(path, &user_dirs)?;
        path.exists().then(|| Self::read(path, user_dirs)?.accept()).transpose()
    }

    /// A config whose text need not be on disk.
    pub fn from_source(source: Source, user_dirs: UserDirs) -> Result<Self, Faults> {
        let settings = source.parse().strict()?;
        Ok(Self::new(source, settings, user_dirs))
    }

    fn new(source: Source, settings: Settings, user_dirs: UserDirs) -> Self {
        Self {
            source: Arc::new(source),
            settings,
            user_dirs,
            exists: true,
            in_development: None,
            release: None,
            site: None,
            name: OnceLock::new(),
            graph_files: OnceLock::new(),
        }
    }

    /// The same set-up with other settings. All that the site protects stays protected.
    pub fn with_settings(&self, settings: Settings) -> Self {
        Self { settings, site: Some(Arc::new(self.site().clone())), ..self.clone() }
    }

    /// The config as its file has it, without any release.
    pub fn site(&self) -> &Self {
        self.site.as_deref().unwrap_or(self)
    }

    pub fn signing_policy(&self) -> SigningPolicy {
        SigningPolicy {
            signers: self.settings.signers.clone(),
            require_signature: self.settings.require_signature,
        }
    }

    fn read(path: &Path, user_dirs: UserDirs) -> Result<Found, Faults> {
        let source = Source::read("the config", &known::identity(path))?;
        let parsed = source.parse();
        let Some(settings) = parsed.value else {
            return Err(parsed.faults);
        };
        Ok(Found {
            config: Self::new(source, settings, user_dirs),
            faults: parsed.faults,
            is_strangers: false,
        })
    }

    /// `None` where there is no file.
    pub fn path(&self) -> Option<&Path> {
        self.exists.then(|| self.source.path())
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.source.text())
    }

    pub fn plugin_dir(&self) -> PathBuf {
        self.source.resolve(self.settings.plugin_dir.as_deref().unwrap_or(Path::new("plugins")))
    }

    pub fn skill_dir(&self) -> PathBuf {
        self.source.resolve(self.settings.skill_dir.as_deref().unwrap_or(Path::new("skills")))
    }

    pub fn lock_path(&self) -> PathBuf {
        self.source.folder().join(LOCK_FILE)
    }

    pub fn state_dir(&self) -> PathBuf {
        let configured = self.settings.state_dir.as_ref().map(|path| self.source.resolve(path));
        configured.unwrap_or_else(|| self.user_dirs.state.clone())
    }

    pub(crate) fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.settings.secret_sources().filter_map(|source| match source {
            SecretSource::File(path) => Some(self.source.resolve(path)),
            SecretSource::Variable(_) => None,
        })
    }

    /// The config's graphs, and those that they call as far as they can be read.
    pub(crate) fn graph_files(&self) -> &[PathBuf] {
        self.graph_files.get_or_init(|| self.find_graph_files().into_iter().collect())
    }

    /// Every path through which a tool could change a grant, or read what is not its own.
    pub fn protected(&self) -> Result<Protected, Faults> {
        if let Some(site) = &self.site {
            return site.protected();
        }
        let mut protected = Protected::default();
        protected.hide("the host's state", &self.state_dir());
        protected.hide("the host's state", &self.user_dirs.state);
        protected.hide("the host's compiled code", &self.user_dirs.cache);
        protected.forbid_writing("the config", self.source.path());
        protected.forbid_writing("the lock file", &self.lock_path());
        protected.forbid_writing("the plugins", &self.plugin_dir());
        self.graph_files().iter().for_each(|file| protected.forbid_writing("a graph", file));
        self.settings
            .releases
            .evals
            .iter()
            .for_each(|file| protected.forbid_writing("an eval", &self.source.resolve(file)));
        protected.forbid_writing("the skills", &self.skill_dir());
        protected.forbid_writing("this user's own config", &self.user_dirs.config);
        for known in KnownConfigs::read(&self.user_dirs)?.paths().filter(|path| path.exists()) {
            protected.forbid_writing("a config that this user trusts", known);
        }
        for source in self.settings.secret_sources() {
            match source {
                SecretSource::Variable(name) => protected.hide_variable(name),
                SecretSource::File(path) => protected.hide_secret_file(&self.source.resolve(path)),
            }
        }
        if let Some(tls) = &self.settings.serve.tls {
            protected.hide_secret_file(&self.source.resolve(&tls.key));
        }
        for file in self.settings.ca_files() {
            protected.forbid_writing("a CA file", &self.source.resolve(file));
        }
        for program in
            self.settings.grants.values().flat_map(|grants| grants.programs(&self.source))
        {
            protected.forbid_writing("a granted program", &program);
        }
        if let Ok(program) = std::env::current_exe() {
            protected.forbid_writing("the host's own program", &program);
        }
        Ok(protected)
    }
}
