//! Tells what has been built from the sources as they are.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use host_core::{Digest, Fault, Faults, HOST, disk};
use walkdir::{DirEntry, WalkDir};

use crate::{Language, Project};

/// In the plugin's folder: the tools, and what they make.
pub(crate) const WORK: &str = ".host";
/// The step that makes the component.
pub(crate) const BUILT: &str = "built";

/// Folders that hold no source, beside the hidden ones.
const NOT_SOURCE: [&str; 4] = ["target", "node_modules", "vendor", "__pycache__"];
const SOURCE_EXTENSIONS: [&str; 12] =
    ["rs", "py", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "json", "wit"];

impl Project {
    /// Refuses a component that was built here from other sources than these. It builds nothing, so it runs none of their code.
    pub fn require_fresh(&self) -> Result<(), Fault> {
        match fs::read_to_string(self.stamp(BUILT)) {
            Ok(built_from) if built_from != self.sources()? => Err(Fault::new(
                format!("{} is older than its sources", self.manifest.component.display()),
                format!("run `{HOST} plugin build {}` first", self.folder.display()),
            )),
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// Stands for the name and the content of each source file.
    pub(crate) fn sources(&self) -> Result<String, Fault> {
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            match entry.file_type().is_dir() {
                true => !name.starts_with('.') && !NOT_SOURCE.contains(&&*name),
                false => {
                    Language::ALL.iter().any(|language| name == language.marker())
                        || SOURCE_EXTENSIONS
                            .iter()
                            .any(|known| entry.path().extension() == Some(known.as_ref()))
                }
            }
        };
        let read = || {
            let mut listing = self.manifest.component.display().to_string();
            for entry in WalkDir::new(&self.folder)
                .min_depth(1)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(is_wanted)
            {
                let path = entry?.into_path();
                if path.is_file() {
                    let name = path.strip_prefix(&self.folder).unwrap_or(&path).display();
                    listing += &format!("\n{name} {}", Digest::of(fs::read(&path)?));
                }
            }
            io::Result::Ok(Digest::of(listing).to_string())
        };
        read().map_err(|error| disk::unreachable_path("the plugin's folder", &self.folder, &error))
    }

    /// Skips `step` if `result` exists and was made for exactly `inputs`.
    pub(crate) fn unless_done(
        &self,
        name: &str,
        inputs: &str,
        result: &Path,
        step: impl FnOnce() -> Result<(), Faults>,
    ) -> Result<(), Faults> {
        let stamp = self.stamp(name);
        if result.exists() && fs::read_to_string(&stamp).is_ok_and(|done| done == inputs) {
            return Ok(());
        }
        self.do_and_note(name, inputs, step)
    }

    pub(crate) fn do_and_note(
        &self,
        name: &str,
        inputs: &str,
        step: impl FnOnce() -> Result<(), Faults>,
    ) -> Result<(), Faults> {
        let stamp = self.stamp(name);
        let note = |text| fs::write(&stamp, text).map_err(|error| disk::unwritable(&stamp, &error));
        note("")?;
        step()?;
        Ok(note(inputs)?)
    }

    fn stamp(&self, step: &str) -> PathBuf {
        self.folder.join(WORK).join(format!("{step}.stamp"))
    }
}
