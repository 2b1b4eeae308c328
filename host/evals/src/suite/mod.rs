//! A file of cases.

pub(crate) mod case;
pub(crate) mod variants;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use host_core::{Digest, Fault, Faults, Source, disk};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::case::{Case, Fixture};

const MOST_CASES: usize = 100_000;

pub struct Suite {
    pub(crate) source: Source,
    pub(crate) cases: Vec<Case>,
    pub repeat: NonZeroU32,
    /// A name under `[models]`.
    pub(crate) judge: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SuiteFile {
    agent: Option<String>,
    graph: Option<String>,
    repeat: Option<NonZeroU32>,
    judge: Option<String>,
    /// What every case has.
    shared: Case,
    case: Vec<Case>,
    /// Each is a case with blanks, and the `table` that fills them.
    variants: Vec<Map<String, Value>>,
}

impl Suite {
    /// The JSON Schema of a file of cases.
    pub fn file_schema() -> schemars::Schema {
        schemars::schema_for!(SuiteFile)
    }
    pub fn read(path: &Path) -> Result<Self, Faults> {
        let source = Source::read("the cases", &disk::absolute(path)?)?;
        let SuiteFile { agent, graph, repeat, judge, shared, case: mut cases, variants } =
            source.parse().strict()?;
        let (shared, mut faults) =
            (shared.over(&Case { agent, graph, ..Case::default() }), Faults::default());
        for template in variants {
            cases.extend(faults.keep(variants::expand(template, &source)).into_iter().flatten());
        }
        let cases: Vec<_> = cases.into_iter().map(|case| case.over(&shared)).collect();
        let mut names = HashSet::new();
        let unsound = cases.iter().filter_map(|case| {
            let twin = || {
                Fault::new(
                    "another case has the same name",
                    "give each its own, by which results are compared",
                )
            };
            let fault = case.check().err().or_else(|| (!names.insert(&case.name)).then(twin))?;
            Some(
                Fault::new(format!("case {:?}: {}", case.name.0, fault.message), fault.fix)
                    .in_file(source.path()),
            )
        });
        faults.0.extend(unsound.take(20));
        if faults.0.is_empty() && !(1..=MOST_CASES).contains(&cases.len()) {
            let message =
                format!("the file has {} cases, and must have from 1 to {MOST_CASES}", cases.len());
            faults.push(
                Fault::new(message, "write each as [[case]], with `name`, `input` and `expect`")
                    .in_file(source.path()),
            );
        }
        faults.or(Self { source, cases, repeat: repeat.unwrap_or(NonZeroU32::MIN), judge })
    }

    /// Its file's name, by which two releases' results are paired.
    pub fn name(&self) -> String {
        self.source.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Keeps the cases whose names hold this text.
    pub fn only(&mut self, text: &str) -> Result<(), Fault> {
        self.cases.retain(|case| case.name.0.to_lowercase().contains(&text.to_lowercase()));
        if self.cases.is_empty() {
            Err(Fault::new(
                format!("no case's name holds {text:?}"),
                "leave out --case to run them all",
            ))
        } else {
            Ok(())
        }
    }

    /// Of the case as it is written, and of the files that it copies. `known` has those that have been read.
    pub(crate) fn digest(&self, case: &Case, known: &mut HashMap<PathBuf, Digest>) -> Digest {
        let of_files = |from: &PathBuf| {
            let from = self.source.resolve(from);
            let files = walkdir::WalkDir::new(&from)
                .sort_by_file_name()
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_file());
            let file = |entry: walkdir::DirEntry| {
                json!([
                    entry.path().strip_prefix(&from).ok().map(Path::to_string_lossy),
                    std::fs::read(entry.path()).ok().map(Digest::of)
                ])
            };
            Digest::of_json(files.map(file).collect())
        };
        let copied = case.files.values().chain(case.sql.values()).filter_map(|fixture| {
            if let Fixture::Copied { from } = fixture { Some(from) } else { None }
        });
        let copied: Vec<_> =
            copied.map(|from| *known.entry(from.clone()).or_insert_with_key(of_files)).collect();
        Digest::of_json(without_blanks(json!([case, copied])))
    }

    pub fn runs(&self) -> usize {
        self.cases.len() * self.repeat.get() as usize
    }
}

/// So that a key which a later version adds to cases changes no stored digest.
fn without_blanks(value: Value) -> Value {
    let is_said = |(key, field): &(String, Value)| {
        !field.is_null() && *field != json!({}) && (*field != json!([]) || key == "calls")
    };
    match value {
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(is_said)
            .map(|(key, field)| (key, without_blanks(field)))
            .collect(),
        other => other,
    }
}
