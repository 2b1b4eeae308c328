//! Changes several of a set-up's files as one.
//!
//! New files are staged beside their targets. Writing the plan is the commit: a process killed
//! before it has changed nothing, and after it the next command finishes the renames. The plan is
//! kept in the user's state directory, where no stranger's folder can plant one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use host_core::disk::{self, Readers};
use host_core::{Digest, Fault};
use serde::{Deserialize, Serialize};

use super::known::identity;
use crate::UserDirs;

/// Staged changes to files. Dropping it changes nothing.
pub struct Transaction {
    plan: PathBuf,
    steps: Vec<Step>,
    /// Keeps other transactions on this set-up waiting.
    _lock: File,
}

/// Each can be done again after a crash with no further effect.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Retire { path: PathBuf, to: PathBuf },
    Install { staged: PathBuf, to: PathBuf },
}

impl Transaction {
    /// `config` need not exist yet, but its folder must.
    pub fn begin(config: &Path, user_dirs: &UserDirs) -> Result<Self, Fault> {
        let plan = plan_path(config, user_dirs);
        let begin = || {
            let lock = disk::lock_folder_of(config)?;
            if plan.exists() {
                apply(&serde_json::from_slice::<Vec<Step>>(&fs::read(&plan)?)?)?;
                fs::remove_file(&plan)?;
            }
            Ok(lock)
        };
        let lock = begin().map_err(|error| unfinished(&plan, &error))?;
        Ok(Self { plan, steps: Vec::new(), _lock: lock })
    }

    /// Finishes what a killed process committed, if it left anything.
    pub(super) fn recover(config: &Path, user_dirs: &UserDirs) -> Result<(), Fault> {
        let is_pending =
            plan_path(config, user_dirs).exists() && config.parent().is_some_and(Path::exists);
        if is_pending { Self::begin(config, user_dirs).map(drop) } else { Ok(()) }
    }

    /// A free path at which to put what is to become `target`. A folder there must be retired first.
    pub fn stage(&mut self, target: &Path) -> Result<PathBuf, Fault> {
        let to = disk::resolve(target.parent().unwrap_or(target))
            .join(target.file_name().unwrap_or_default());
        let staged =
            to.with_file_name(format!(".{}.staged", to.file_name().unwrap_or_default().display()));
        let cleared = disk::create_parent(&to).and_then(|()| remove(&staged));
        cleared.map_err(|error| disk::unwritable(&staged, &error))?;
        self.steps.push(Step::Install { staged: staged.clone(), to });
        Ok(staged)
    }

    /// Stages a file that keeps the permissions of the one it replaces, and any link to that one.
    pub fn write(&mut self, target: &Path, bytes: &[u8]) -> Result<PathBuf, Fault> {
        let staged = self.stage(&disk::resolve(target))?;
        let keep_permissions = |()| {
            fs::metadata(target)
                .map_or(Ok(()), |old| fs::set_permissions(&staged, old.permissions()))
        };
        let written =
            disk::write_atomically(&staged, bytes, Readers::Anyone).and_then(keep_permissions);
        written.map(|()| staged).map_err(|error| disk::unwritable(target, &error))
    }

    /// Moves `path` to `to`, which must be free, before anything staged takes its place.
    pub fn retire(&mut self, path: PathBuf, to: PathBuf) {
        let retired =
            self.steps.iter().take_while(|step| matches!(step, Step::Retire { .. })).count();
        self.steps.insert(retired, Step::Retire { path, to });
    }

    /// Once this has begun to rename, a crash is finished by the next command.
    pub fn commit(mut self) -> Result<(), Fault> {
        let write_plan = || {
            self.plan.parent().map_or(Ok(()), disk::create_private_folder)?;
            disk::write_atomically(&self.plan, &serde_json::to_vec(&self.steps)?, Readers::Owner)
        };
        write_plan().map_err(|error| disk::unwritable(&self.plan, &error))?;
        let applied =
            apply(&std::mem::take(&mut self.steps)).and_then(|()| fs::remove_file(&self.plan));
        applied.map_err(|error| unfinished(&self.plan, &error))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        for step in &self.steps {
            if let Step::Install { staged, .. } = step {
                // What stays behind is hidden, and the next transaction clears it.
                drop(remove(staged));
            }
        }
    }
}

fn plan_path(config: &Path, user_dirs: &UserDirs) -> PathBuf {
    let name = Digest::of(identity(config).as_os_str().as_encoded_bytes());
    user_dirs.state.join("pending-1").join(format!("{name}.json"))
}

fn apply(steps: &[Step]) -> io::Result<()> {
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    for step in steps {
        let (from, to) = match step {
            Step::Retire { path, to } if exists(path) && !exists(to) => (path, to),
            Step::Install { staged, to } if exists(staged) => (staged, to),
            Step::Retire { .. } | Step::Install { .. } => continue,
        };
        disk::create_parent(to)?;
        fs::rename(from, to)?;
        to.parent().map_or(Ok(()), disk::sync_folder)?;
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn unfinished(plan: &Path, error: &io::Error) -> Fault {
    let fix =
        format!("mend the cause, and any command finishes it; the steps are in {}", plan.display());
    Fault::new(format!("cannot change the set-up: {error}"), fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_after_any_step_is_finished_by_the_next_command() {
        for steps_done in 0..=3 {
            let root = tempfile::tempdir().unwrap();
            let path = |name: &str| root.path().join(name);
            let user_dirs =
                UserDirs { config: path("config"), state: path(""), cache: path("cache") };
            let write_plugin = |folder: &Path, text| {
                fs::create_dir(folder).and_then(|()| fs::write(folder.join("v"), text)).unwrap()
            };
            write_plugin(&path("plugin"), "old");
            let mut transaction = Transaction::begin(&path("host.toml"), &user_dirs).unwrap();
            write_plugin(&transaction.stage(&path("plugin")).unwrap(), "new");
            transaction.write(&path("host.lock"), b"new").unwrap();
            transaction.retire(path("plugin"), path("previous/1"));

            let steps = std::mem::take(&mut transaction.steps);
            fs::create_dir(path("pending-1")).unwrap();
            fs::write(&transaction.plan, serde_json::to_vec(&steps).unwrap()).unwrap();
            apply(&steps[..steps_done]).unwrap();
            drop(transaction);
            Transaction::recover(&path("host.toml"), &user_dirs).unwrap();

            let found = ["plugin/v", "host.lock", "previous/1/v"]
                .map(|name| fs::read_to_string(path(name)).unwrap());
            assert_eq!(found, ["new", "new", "old"]);
        }
    }
}
