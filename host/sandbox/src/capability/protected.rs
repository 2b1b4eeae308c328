//! The paths that decide what plugins may do, which therefore no plugin may touch.

use std::path::{Path, PathBuf};

use host_core::{Access, Fault, Secret, disk};

#[derive(Clone, Debug, Default)]
pub struct Protected {
    entries: Vec<Entry>,
    variables: Vec<String>,
    secret_files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
struct Entry {
    what: &'static str,
    path: PathBuf,
    /// The least access that is refused.
    refused: Access,
}

impl Protected {
    /// No write grant may overlap `path`.
    pub fn forbid_writing(&mut self, what: &'static str, path: &Path) {
        self.add(what, path, Access::Write);
    }

    /// No grant at all may overlap `path`.
    pub fn hide(&mut self, what: &'static str, path: &Path) {
        self.add(what, path, Access::Read);
    }

    /// No plugin may be given the variable, because it holds a secret.
    pub fn hide_variable(&mut self, name: &str) {
        self.variables.push(name.to_owned());
    }

    pub fn hide_secret_file(&mut self, path: &Path) {
        self.hide("a secret file", path);
        self.secret_files.push(path.to_owned());
    }

    /// Every secret of the set-up that can be read, and can be told from other text.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        let of_variables = self.variables.iter().map(|name| Secret::from_variable("env", name));
        of_variables
            .chain(self.secret_files.iter().map(|path| Secret::from_file(path)))
            .flatten()
            .filter(Secret::is_distinctive)
            .collect()
    }

    pub(super) fn check_variable(&self, name: &str) -> Result<(), Fault> {
        if self.variables.iter().any(|hidden| hidden == name) {
            let fix =
                "grant it under `secrets`, so that the host sends it and the plugin never holds it";
            return Err(Fault::new(format!("the variable {name} holds a secret"), fix));
        }
        Ok(())
    }

    fn add(&mut self, what: &'static str, path: &Path, refused: Access) {
        self.entries.push(Entry { what, path: disk::resolve(path), refused });
        // Whoever can replace a link on the way there chooses where the path leads.
        for link in path.ancestors().filter(|ancestor| ancestor.is_symlink()) {
            if let Some((parent, name)) = link.parent().zip(link.file_name()) {
                let path = disk::resolve(parent).join(name);
                self.entries.push(Entry { what, path, refused: Access::Write });
            }
        }
    }

    /// Refuses a grant of `real`, a path with no link in it, that holds or lies in a protected one.
    pub fn check(&self, real: &Path, access: Access) -> Result<(), Fault> {
        let overlaps =
            |entry: &&Entry| entry.path.starts_with(real) || real.starts_with(&entry.path);
        let refused = self.entries.iter().filter(overlaps).filter(|entry| access >= entry.refused);
        let Some(entry) = refused.min_by_key(|entry| entry.refused) else {
            return Ok(());
        };
        let (real, what, path) = (real.display(), entry.what, entry.path.display());
        Err(Fault::new(
            format!("{access} access to {real} would reach {what}, {path}"),
            match entry.refused {
                Access::Read => format!("choose a folder apart from {path}, such as a subfolder"),
                Access::Write => {
                    format!("choose a folder apart from {path}, or only read this one")
                }
            },
        ))
    }
}
