//! Folders with a `SKILL.md`: instructions that a model is told of by a line, and loads when it needs them.

use std::path::{Path, PathBuf};

use host_core::{Fault, Faults, Source, disk, text};
use regex::Regex;
use serde::Deserialize;

const FILE: &str = "SKILL.md";

/// The limit of the Agent Skills format.
const LONGEST_DESCRIPTION: usize = 1024;

#[derive(Clone, Default)]
pub struct Skills {
    /// In the order of their names.
    pub skills: Vec<Skill>,
    /// Why others are left out.
    pub faults: Faults,
}

#[derive(Clone)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// The tools that it says it uses.
    pub tools: Vec<String>,
    pub file: PathBuf,
    body: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FrontMatter {
    name: Option<String>,
    description: String,
    allowed_tools: Option<Names>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    Line(String),
    List(Vec<String>),
}

impl Skills {
    /// A folder that does not exist holds none.
    pub fn scan(folder: &Path) -> Self {
        let mut found = Self::default();
        let listed =
            folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut folders: Vec<PathBuf> = listed.unwrap_or_else(|error| {
            if error.kind() != std::io::ErrorKind::NotFound {
                found.faults.push(disk::unreachable_path("the skills' folder", folder, &error));
            }
            Vec::new()
        });
        folders.sort();
        for file in folders.iter().filter_map(|folder| disk::other_case(&folder.join(FILE))) {
            match found.faults.keep(Skill::read(file)) {
                Some(skill) if found.skills.iter().any(|other| other.name == skill.name) => {
                    found.faults.push(
                        Fault::new(format!("two skills are named `{}`", skill.name), "rename one")
                            .in_file(&skill.file),
                    );
                }
                skill => found.skills.extend(skill),
            }
        }
        found
    }

    /// The instructions of `NAME`, or the file at `NAME/PATH`. `None` if there is no such skill.
    pub fn load(&self, wanted: &str) -> Option<Result<String, String>> {
        let (name, path) = wanted.split_once('/').unwrap_or((wanted, ""));
        let skill = self.skills.iter().find(|skill| skill.name == name)?;
        if path.is_empty() {
            return Some(Ok(format!(
                "{}\n[Load a file of this skill as {name}/PATH.]",
                skill.body
            )));
        }
        let read = skill.inside(path).and_then(|file| Source::read("the file", &file).ok());
        Some(
            read.map(|source| source.text().to_owned())
                .ok_or_else(|| format!("skill `{name}` has no text file {path}")),
        )
    }
}

impl Skill {
    fn read(file: PathBuf) -> Result<Self, Fault> {
        let source = Source::read("the skill", &file)?;
        let fault = |message: String| {
            Fault::new(
                message,
                "begin the file with\n---\nname: NAME\ndescription: When to use it.\n---",
            )
            .in_file(&file)
        };
        let parts = source
            .text()
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"));
        let (front, body) =
            parts.ok_or_else(|| fault("the skill has no front matter".to_owned()))?;
        let front: FrontMatter = serde_saphyr::from_str(front).map_err(|error| {
            fault(format!(
                "the skill's front matter is wrong: {}",
                error.to_string().lines().next().unwrap_or_default()
            ))
        })?;
        let of_folder =
            file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = front.name.unwrap_or_else(|| of_folder.into_owned());
        if name.is_empty() || name.contains(['/', '\n']) {
            return Err(fault(format!("{name:?} cannot be a skill's name")));
        }
        let tools = match front.allowed_tools {
            Some(Names::Line(line)) => {
                line.split([' ', ',']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
            }
            Some(Names::List(names)) => names,
            None => Vec::new(),
        };
        let description = text::one_line(&front.description);
        let description = text::clip(&description, LONGEST_DESCRIPTION).into_owned();
        Ok(Self { name, description, tools, body: body.trim().to_owned(), file })
    }

    /// The files that its text links to, and that a model could not load.
    pub fn missing_files(&self) -> Vec<&str> {
        let Ok(link) = Regex::new(r"\]\(<?([^)>#:]+)(?:#[^)]*)?>?\)") else { return Vec::new() };
        let paths = link.captures_iter(&self.body).filter_map(|link| Some(link.get(1)?.as_str()));
        paths.filter(|path| self.inside(path).is_none()).collect()
    }

    /// The file at `path`, unless a link or `..` takes that out of the skill's folder.
    fn inside(&self, path: &str) -> Option<PathBuf> {
        let folder = self.file.parent()?.canonicalize().ok()?;
        folder
            .join(path.replace("%20", " "))
            .canonicalize()
            .ok()
            .filter(|file| file.starts_with(&folder))
    }
}
