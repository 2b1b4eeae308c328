//! Runs each language's own tools. They take a mirror from their usual settings, and a folder named
//! `vendor` in the plugin's folder replaces the network.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use host_core::disk::{self, Readers};
use host_core::{Digest, Fault, Faults, Source};
use serde_json::Value;

use crate::freshness::{BUILT, WORK};
use crate::{Language, Project};

const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";
/// The Python inside that version's components.
const PYTHON_VERSION: &str = "3.14";
/// jco's command follows imports only by bundling them. The library that it installs follows them as they are.
const COMPONENTIZE_IN_PLACE: &str = r#"
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { componentize } from "./.host/js/node_modules/@bytecodealliance/componentize-js/src/componentize.js";
const options = { sourcePath: resolve("sdk/entry.js"), witWorld: readFileSync("sdk/wit/plugin.wit", "utf8"), worldName: "plugin" };
writeFileSync(process.argv[1], (await componentize({ ...options, disableFeatures: ["fetch-event"] })).component);
"#;
const JCO: &str = "@bytecodealliance/jco@1.42.0";

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };
const JCO_PROGRAM: &str = if cfg!(windows) { "jco.cmd" } else { "jco" };

/// Of npm's.
#[derive(Clone, Copy, PartialEq)]
enum Packages {
    None,
    Installed,
}

impl Project {
    /// Builds what is stale, and fills in the manifest. Returns the component's path.
    pub fn build(&mut self) -> Result<PathBuf, Faults> {
        let component = self.source.resolve(&self.manifest.component);
        let work = self.folder.join(WORK);
        fs::create_dir_all(&work).map_err(|error| disk::unwritable(&work, &error))?;
        match Language::ALL
            .into_iter()
            .find(|language| self.folder.join(language.marker()).exists())
        {
            // Cargo knows better what is stale.
            Some(Language::Rust) => {
                self.do_and_note(BUILT, &self.sources()?, || Ok(self.cargo(&component)?))?
            }
            Some(language) => self.componentize(language, &component)?,
            // Something else builds it.
            None => {}
        }
        self.fill_in(Digest::of(host_catalog::read_component(&component)?))?;
        Ok(component)
    }

    fn fill_in(&mut self, sha256: Digest) -> Result<(), Faults> {
        let wit = Some(self.folder.join("wit")).filter(|wit| wit.is_dir());
        let text = host_ops::drafting::fill_in(&self.source, sha256, wit.as_deref())?;
        if text != self.source.text() {
            let path = self.source.path();
            disk::write_atomically(path, text.as_bytes(), Readers::Anyone)
                .map_err(|error| disk::unwritable(path, &error))?;
            *self = Self::open(&self.folder)?;
        }
        Ok(())
    }

    fn cargo(&self, component: &Path) -> Result<(), Fault> {
        let mut cargo = self.command("cargo");
        cargo.args([
            "build",
            "--release",
            "--target",
            "wasm32-wasip2",
            "--message-format",
            "json-render-diagnostics",
        ]);
        cargo.args(["--config", "target.wasm32-wasip2.rustflags=['-Ctarget-feature=+simd128']"]);
        if self.vendor().is_some() {
            cargo.args([
                "--config",
                "source.crates-io.replace-with='vendor'",
                "--config",
                "source.vendor.directory='vendor'",
            ]);
        }
        let messages = run(
            cargo.stdout(Stdio::piped()),
            "mend the errors above; if the target is missing, run `rustup target add wasm32-wasip2`",
        )?;
        let mut files = messages
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .flat_map(|mut message| {
                serde_json::from_value::<Vec<PathBuf>>(message["filenames"].take())
                    .unwrap_or_default()
            });
        let built =
            files.rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"));
        let built = built.ok_or_else(|| {
            Fault::new("cargo built no component", "set `crate-type = [\"cdylib\"]` under [lib]")
        })?;
        fs::read(built)
            .and_then(|bytes| disk::write_atomically(component, &bytes, Readers::Anyone))
            .map_err(|error| disk::unwritable(component, &error))
    }

    fn componentize(&self, language: Language, component: &Path) -> Result<(), Faults> {
        if !self.folder.join("sdk").exists() {
            language.write_sdk(&self.folder)?;
        }
        // First, since it writes a lock file, which is among the sources.
        let packages = match language {
            Language::JavaScript => self.install_npm_packages()?,
            Language::Python | Language::Rust => Packages::None,
        };
        self.unless_done(BUILT, &self.sources()?, component, || {
            let built = self.folder.join(WORK).join("component.wasm");
            if language == Language::Python {
                self.python(&built)?
            } else {
                self.javascript(&built, packages)?
            }
            Ok(fs::rename(&built, component)
                .map_err(|error| disk::unwritable(component, &error))?)
        })
    }

    fn python(&self, output: &Path) -> Result<(), Faults> {
        let programs = self.folder.join(WORK).join("python").join(if cfg!(windows) {
            "Scripts"
        } else {
            "bin"
        });
        let pip = || {
            let mut pip = self.command(programs.join("python"));
            pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
            if let Some(vendor) = self.vendor() {
                pip.args(["--no-index", "--find-links"]).arg(vendor);
            }
            pip
        };
        // A virtual environment does not survive a move.
        self.unless_done(
            "python-tools",
            &format!("{COMPONENTIZE_PY} {}", programs.display()),
            &programs,
            || {
                run(
                    self.command(PYTHON).args(["-m", "venv", "--clear", ".host/python"]),
                    "install Python 3.11 or later, with its venv module",
                )?;
                run(
                    pip().arg(COMPONENTIZE_PY),
                    "set PIP_INDEX_URL to a mirror, or put the wheel in vendor/",
                )?;
                Ok(())
            },
        )?;

        let project = Source::read("the project", &self.folder.join(Language::Python.marker()))?
            .parse::<Value>()
            .strict()?;
        let listed = project["project"]["dependencies"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let (own, packages) = (listed.collect::<Vec<_>>(), self.folder.join(WORK).join("packages"));
        let requirements = [&own[..], &["tzdata"]].concat();
        self.unless_done("python-packages", &requirements.join("\n"), &packages, || {
            if packages.exists() {
                fs::remove_dir_all(&packages).map_err(|error| disk::unwritable(&packages, &error))?;
            }
            let mut pip = pip();
            pip.args(["--only-binary=:all:", "--platform=any", "--python-version", PYTHON_VERSION, "--target"]).arg(&packages);
            let installed = run(pip.args(["--no-compile", "--"]).args(&requirements), "");
            installed.map(drop).map_err(|_| {
                let message = format!("native packages are unsupported, and pip found no pure-Python wheel for all of: {}", own.join(", "));
                Fault::new(message, "replace the package that pip names above; if it is pure Python, check the mirror or vendor/").into()
            })
        })?;

        let mut build = self.command(programs.join("componentize-py"));
        // Its own frames would bury the author's.
        build.env("RUST_BACKTRACE", "0").args([
            "--quiet",
            "--wit-path",
            "sdk/wit",
            "--world",
            "plugin",
            "componentize",
            "host_entry",
        ]);
        run(
            build.args(["-p", ".", "-p", "sdk", "-p", ".host/packages", "-o"]).arg(output),
            "mend the errors above",
        )?;
        Ok(())
    }

    fn npm_install(&self, arguments: &[&str]) -> Result<(), Faults> {
        let mut npm = self.command(NPM);
        npm.args(["install", "--no-audit", "--no-fund", "--loglevel=error"]).args(arguments);
        if let Some(vendor) = self.vendor() {
            npm.args(["--offline", "--cache"]).arg(vendor);
        }
        Ok(run(&mut npm, "install Node.js 20 or later; set npm_config_registry to a mirror, or put an npm cache in vendor/").map(drop)?)
    }

    fn install_npm_packages(&self) -> Result<Packages, Faults> {
        let package =
            Source::read("the project", &self.folder.join(Language::JavaScript.marker()))?;
        let listed: Value = serde_json::from_str(package.text()).unwrap_or_default();
        if listed["dependencies"].as_object().is_none_or(|all| all.is_empty()) {
            return Ok(Packages::None);
        }
        let locked = fs::read_to_string(self.folder.join("package-lock.json")).unwrap_or_default();
        let inputs = format!("{}{}", package.text(), Digest::of(locked));
        self.unless_done("js-packages", &inputs, &self.folder.join("node_modules"), || {
            self.npm_install(&[])
        })?;
        Ok(Packages::Installed)
    }

    fn javascript(&self, output: &Path, packages: Packages) -> Result<(), Faults> {
        let jco = self.folder.join(WORK).join("js/node_modules/.bin").join(JCO_PROGRAM);
        self.unless_done("js-tools", JCO, &jco, || {
            self.npm_install(&["--prefix", ".host/js", JCO])
        })?;
        // A bundle loses the lines of the author's own files, so there is none unless packages need it.
        let mut build = if packages == Packages::Installed {
            let mut jco = self.command(&jco);
            jco.args([
                "componentize",
                "sdk/entry.js",
                "--bundle",
                "--wit",
                "sdk/wit",
                "--world-name",
                "plugin",
            ]);
            jco.args([
                "--bundle-config",
                "sdk/bundle.config.js",
                "--disable",
                "fetch-event",
                "--out",
            ]);
            jco
        } else {
            let mut node = self.command("node");
            node.args(["--input-type=module", "--eval", COMPONENTIZE_IN_PLACE]);
            node
        };
        run(build.arg(output), "mend the errors above")?;
        Ok(())
    }

    /// Whatever a build prints is not the result, so it all goes to standard error.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .stderr(Stdio::inherit());
        command
    }

    fn vendor(&self) -> Option<PathBuf> {
        Some(self.folder.join("vendor")).filter(|vendor| vendor.is_dir())
    }
}

fn run(command: &mut Command, fix: &str) -> Result<String, Fault> {
    let program =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    match command.output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(output) => Err(Fault::new(format!("{program} failed ({})", output.status), fix)),
        Err(error) => Err(Fault::new(
            format!("cannot run {program}: {error}"),
            "install it, and put it on PATH",
        )),
    }
}
