//! Folders and databases that stand in for the granted ones. They hold a case's fixtures, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host_catalog::archive::inner_name;
use host_core::{Access, Effect, Event, Fault, Source, disk, text};
use host_harness::Settings;
use host_sandbox::capability::sql::SqlGrant;
use tempfile::TempDir;

use crate::suite::case::{Case, Fixture};

const WORKSPACE: &str = "workspace";

type Fixtures = BTreeMap<String, Fixture>;

pub(crate) struct Scratch {
    root: TempDir,
    /// The site's, with each grant moved here.
    pub(super) settings: Settings,
    /// By the names of grants and indexes. Those of one name share a folder.
    folders: BTreeSet<String>,
    databases: BTreeSet<String>,
    /// What it was last filled with, unless a call may have changed that.
    holds: Option<(Fixtures, Fixtures)>,
}

impl Scratch {
    pub(super) fn new(site: &Settings) -> Result<Self, Fault> {
        let unwritable = |error| disk::unwritable(&std::env::temp_dir(), &error);
        let root = tempfile::tempdir().map_err(unwritable)?;
        let (mut settings, mut folders, mut databases) =
            (site.clone(), BTreeSet::new(), BTreeSet::new());
        let secret = root.path().join("secret");
        for grants in Arc::make_mut(&mut settings.grants).values_mut() {
            for (name, grant) in &mut grants.dirs {
                grant.path = folder(root.path(), name.as_str());
                folders.insert(name.to_string());
            }
            for (name, grant) in &mut grants.sql {
                let path = Some(database(root.path(), name.as_str()));
                *grant = SqlGrant {
                    path,
                    url: None,
                    password_env: None,
                    password_file: None,
                    ca_file: None,
                    ..*grant
                };
                databases.insert(name.to_string());
            }
            for grant in grants.secrets.values_mut() {
                (grant.env, grant.file, grant.client_certificate) =
                    (None, Some(secret.clone()), false);
            }
        }
        for (name, index) in &mut settings.indexes {
            index.path = folder(root.path(), name);
            folders.insert(name.clone());
        }
        let scratch = Self { root, settings, folders, databases, holds: None };
        fs::write(secret, "a-scratch-secret").and_then(|()| scratch.empty()).map_err(unwritable)?;
        Ok(scratch)
    }

    /// With files there and no grant of that name, it is mounted as `--dir` would.
    pub(super) fn workspace(&self, case: &Case) -> Option<(PathBuf, Access)> {
        let is_needed = !self.folders.contains(WORKSPACE)
            && case.files.keys().any(|path| top(path) == WORKSPACE);
        Some((folder(self.root.path(), WORKSPACE), case.dir.or(is_needed.then_some(Access::Read))?))
    }

    /// Refuses a fixture that no tool could see, or that is not there.
    pub(crate) fn check(&self, case: &Case, suite: &Source) -> Result<(), Fault> {
        case.files
            .keys()
            .chain(case.expect.files.keys())
            .try_for_each(|path| self.file(path).map(drop))?;
        if let Some(name) = case.sql.keys().find(|name| !self.databases.contains(*name)) {
            return Err(Fault::new(
                format!("no plugin is granted `sql.{name}`"),
                text::suggest(name, self.databases.iter().map(String::as_str)),
            ));
        }
        for fixture in case.files.values().chain(case.sql.values()) {
            if let Fixture::Copied { from } = fixture {
                let from = suite.resolve(from);
                from.metadata()
                    .map_err(|error| disk::unreachable_path("the fixture", &from, &error))?;
            }
        }
        Ok(())
    }

    /// Where the file is that a plugin sees at this path.
    pub(crate) fn file(&self, path: &str) -> Result<PathBuf, Fault> {
        let known = || self.folders.iter().map(String::as_str).chain([WORKSPACE]);
        let name = inner_name(path.trim_start_matches('/').as_ref())
            .filter(|_| known().any(|name| name == top(path)));
        name.map(|name| folder(self.root.path(), &name)).ok_or_else(|| {
            Fault::new(
                format!("{path} is in no folder that a plugin is granted"),
                text::suggest(top(path), known()),
            )
        })
    }

    /// False if it held this case's fixtures already.
    pub(super) fn fill(&mut self, case: &Case, suite: &Source) -> Result<bool, Fault> {
        if self.holds.as_ref().is_some_and(|(files, sql)| *files == case.files && *sql == case.sql)
        {
            return Ok(false);
        }
        self.holds = None;
        self.write(case, suite).map_err(|error| {
            Fault::new(
                format!("cannot prepare case {:?}: {error}", case.name.0),
                "correct its `files` or `sql`",
            )
            .in_file(suite.path())
        })?;
        self.holds = Some((case.files.clone(), case.sql.clone()));
        Ok(true)
    }

    pub(super) fn note(&mut self, events: &[Event]) {
        if events
            .iter()
            .filter_map(|event| event.kind.execution())
            .any(|call| call.effect != Effect::Read)
        {
            self.holds = None;
        }
    }

    fn empty(&self) -> std::io::Result<()> {
        let root = self.root.path();
        for parent in [folder(root, ""), root.join("sql")] {
            if parent.exists() {
                fs::remove_dir_all(&parent)?;
            }
            fs::create_dir(parent)?;
        }
        self.folders
            .iter()
            .map(String::as_str)
            .chain([WORKSPACE])
            .try_for_each(|name| fs::create_dir_all(folder(root, name)))?;
        self.databases.iter().try_for_each(|name| fs::write(database(root, name), ""))
    }

    fn write(&self, case: &Case, suite: &Source) -> Result<(), Box<dyn Error>> {
        self.empty()?;
        for (path, fixture) in &case.files {
            match fixture {
                Fixture::Written(text) => put(&self.file(path)?, text.as_bytes())?,
                Fixture::Copied { from } => copy(&suite.resolve(from), &self.file(path)?)?,
            }
        }
        for (name, fixture) in &case.sql {
            let statements = match fixture {
                Fixture::Written(text) => text.clone(),
                Fixture::Copied { from } => {
                    Source::read("the statements", &suite.resolve(from))?.text().to_owned()
                }
            };
            let connection = rusqlite::Connection::open(database(self.root.path(), name))?;
            connection.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_ATTACHED, 0)?;
            connection.execute_batch(&format!("PRAGMA synchronous = OFF;\n{statements}"))?;
        }
        Ok(())
    }
}

fn folder(root: &Path, name: &str) -> PathBuf {
    root.join("files").join(name)
}

fn database(root: &Path, name: &str) -> PathBuf {
    root.join("sql").join(format!("{name}.db"))
}

fn top(path: &str) -> &str {
    path.trim_start_matches('/').split('/').next().unwrap_or_default()
}

fn put(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    host_core::disk::create_parent(path).and_then(|()| fs::write(path, bytes))
}

/// A file, or a folder with the regular files in it.
fn copy(from: &Path, to: &Path) -> Result<(), Box<dyn Error>> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let target: PathBuf = to.join(entry.path().strip_prefix(from)?).components().collect();
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(target)?,
            kind if kind.is_file() => put(&target, &fs::read(entry.path())?)?,
            _ => {}
        }
    }
    Ok(())
}
