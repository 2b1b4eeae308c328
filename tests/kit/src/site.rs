use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use host_core::Digest;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Output, Postgres, Running, Terminal, component, target_dir};

/// A scratch machine: an empty home, and a working directory with a space in its path.
pub struct Site {
    pub(crate) binary: PathBuf,
    root: TempDir,
    pub(crate) replays: std::sync::Mutex<crate::replays::Replays>,
    variables: Vec<(String, PathBuf)>,
    postgres: Option<Postgres>,
}

impl Site {
    /// With no config. Compiled code is shared between sites, since compiling is slow.
    pub fn empty(binary: impl Into<PathBuf>) -> Self {
        let root = tempfile::Builder::new().prefix("host test ").tempdir().unwrap();
        let variables = vec![
            ("HOME".into(), root.path().join("home")),
            ("XDG_CACHE_HOME".into(), target_dir().join("tmp/cache")),
        ];
        let site = Self {
            binary: binary.into(),
            root,
            variables,
            replays: Default::default(),
            postgres: None,
        };
        ["../home", "."]
            .into_iter()
            .for_each(|folder| fs::create_dir_all(site.path(folder)).unwrap());
        site
    }

    /// With a trusted, empty `host.toml`, an empty `plugins` and an empty `data`. If `TEST_STORE` is `postgres`, so is its store.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let site = Self::empty(binary);
        site.host(["init", "."]).exits(0);
        site.write("host.toml", "");
        fs::create_dir(site.path("data")).unwrap();
        if std::env::var_os("TEST_STORE").is_some_and(|store| store == "postgres") {
            site.on(Postgres::start(None))
        } else {
            site
        }
    }

    /// With its store there.
    pub fn on(mut self, postgres: Postgres) -> Self {
        self.write(
            "host.toml",
            format!("store = \"{}\"\n{}", postgres.url("admin"), self.read("host.toml")),
        );
        self.postgres = Some(postgres);
        self.with_variable("PGPASSWORD", Postgres::PASSWORD)
    }

    pub fn postgres(&self) -> &Postgres {
        self.postgres.as_ref().unwrap()
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    /// Lets builds find this machine's compilers, package mirrors and caches, and the binary as `host`.
    pub fn with_toolchains(mut self) -> Self {
        let home = std::env::home_dir().unwrap();
        let caches = [
            ("CARGO_HOME", ".cargo"),
            ("RUSTUP_HOME", ".rustup"),
            ("npm_config_cache", ".npm"),
            ("npm_config_userconfig", ".npmrc"),
            ("PIP_CACHE_DIR", ".cache/pip"),
        ];
        self.variables.extend(caches.map(|(name, folder)| (name.to_owned(), home.join(folder))));
        let is_inherited = |name: &str| {
            ["CARGO_HOME", "RUSTUP_", "PIP_", "PYENV_", "NPM_", "NODE_", "SSL_"]
                .iter()
                .any(|start| name.to_uppercase().starts_with(start))
                || name.ends_with("_BUNDLE")
                || name.ends_with("_CAINFO")
                || name.to_uppercase().ends_with("_PROXY")
        };
        self.variables.extend(
            std::env::vars()
                .filter(|(name, _)| is_inherited(name))
                .map(|(name, value)| (name, value.into())),
        );
        let first = [self.binary.parent().unwrap().to_owned(), crate::tool_path("")];
        let path = std::env::join_paths(
            first.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
        );
        self.with_variable("PATH", path.unwrap())
            .with_variable("CARGO_TARGET_DIR", target_dir().join("tmp/plugins"))
    }

    /// A path from the working directory.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        host_core::disk::resolve(&self.root.path().join("work")).join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        if !relative.starts_with("data/") {
            self.replay_all();
        }
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Replaces a passage that must be there.
    #[track_caller]
    pub fn edit(&self, relative: &str, old: &str, new: &str) {
        let text = self.read(relative);
        assert!(text.contains(old), "{old:?} is not in:\n{text}");
        self.write(relative, text.replacen(old, new, 1));
    }

    /// Adds to the end of the config.
    pub fn configure(&self, toml: &str) {
        self.write("host.toml", format!("{}{toml}\n", self.read("host.toml")));
    }

    /// Puts a plugin in the plugin directory. `rest` follows the five keys that every manifest has.
    pub fn place(&self, name: &str, component: &[u8], rest: &str) {
        let sha256 = Digest::of(component);
        self.write(&format!("plugins/{name}.wasm"), component);
        self.write(
            &format!("plugins/{name}.toml"),
            format!("name = \"{name}\"\nversion = \"1.0.0\"\ndescription = \"A test.\"\ncomponent = \"{name}.wasm\"\nsha256 = \"{sha256}\"\n{rest}\n"),
        );
    }

    /// Places and trusts a fixture under its own name.
    pub fn install(&self, fixture: &str, rest: &str) {
        self.install_as(fixture, fixture, rest);
    }

    pub fn install_as(&self, name: &str, fixture: &str, rest: &str) {
        self.place(name, &component(fixture), rest);
        self.host(["plugin", "trust", name, "--yes"]).exits(0);
    }

    /// A command in the working directory, with nothing of this machine's environment but `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("USER", "tester");
        command
            .envs(self.variables.iter().cloned())
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        command
    }

    pub fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let (mut command, arguments) = (self.program(&self.binary), Vec::from_iter(arguments));
        self.foresee(&arguments);
        command.args(arguments);
        command
    }

    pub fn host<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Output {
        self.spawn(arguments).finish()
    }

    pub fn spawn<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// `host token create`.
    pub fn token(&self, arguments: &str) -> String {
        self.host(["token", "create"].into_iter().chain(arguments.split(' ')))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Runs a shell script in which `$HOST` is the binary.
    pub fn shell(&self, script: &str) -> Output {
        self.replay_all();
        self.foresee(&script.split([' ', '\n']).collect::<Vec<_>>());
        Running::start(self.program("bash").args(["-c", script]).env("HOST", &self.binary)).finish()
    }

    pub fn terminal<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Terminal {
        let (mut command, arguments) = (self.program("setsid"), Vec::from_iter(arguments));
        self.foresee(&arguments);
        command.arg("--ctty").arg(&self.binary).args(arguments).env("TERM", "xterm");
        Terminal::start(command)
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Output {
        self.host(["call", "--json", tool, &arguments.to_string()])
    }

    /// The value of a call that must succeed.
    #[track_caller]
    pub fn value(&self, tool: &str, arguments: Value) -> Value {
        let called = self.call(tool, arguments).exits(0).says("\"status\":\"ok\"");
        called.json()["value"].take()
    }

    /// The message of a call that must fail with this kind of error.
    #[track_caller]
    pub fn error(&self, kind: &str, tool: &str, arguments: Value) -> String {
        let error = self.call(tool, arguments).exits(1).json()["error"].take();
        assert_eq!(error["kind"], kind, "{error}");
        self.anonymise(error["message"].as_str().unwrap())
    }

    /// Takes out what differs from run to run, for a snapshot.
    pub fn anonymise(&self, text: &str) -> String {
        let (work, root) = (self.path("x"), self.root.path().to_str().unwrap());
        text.replace(work.parent().unwrap().to_str().unwrap(), "[work]").replace(root, "[root]")
    }
}
