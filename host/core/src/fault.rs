//! Something wrong with a set-up, in the form in which a person can act on it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    pub message: String,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub fix: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: PathBuf,
    pub line: Option<usize>,
}

impl Fault {
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, fix: fix.into() }
    }

    pub fn at(self, place: impl Into<Option<Place>>) -> Self {
        Self { place: place.into(), ..self }
    }

    pub fn in_file(self, file: &Path) -> Self {
        self.at(Place { file: file.to_owned(), line: None })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.message)?;
        if let Some(place) = &self.place {
            write!(formatter, "\n  at:  {place}")?;
        }
        write!(formatter, "\n  fix: {}", self.fix.replace('\n', "\n       "))
    }
}

impl std::error::Error for Fault {}

/// Every fault that stands in the way, so that one round of edits can mend them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Faults(pub Vec<Fault>);

impl Faults {
    /// `value`, unless there are faults.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }

    /// Keeps the faults of a step that failed, so that the next step can still be checked.
    pub fn keep<T>(&mut self, result: Result<T, impl Into<Self>>) -> Option<T> {
        result.map_err(|faults| self.extend(faults.into())).ok()
    }

    /// Adds a fault, unless it is there already.
    pub fn push(&mut self, fault: Fault) {
        if !self.0.contains(&fault) {
            self.0.push(fault);
        }
    }

    pub fn extend(&mut self, more: Self) {
        more.0.into_iter().for_each(|fault| self.push(fault));
    }

    pub fn and(mut self, more: Self) -> Self {
        self.extend(more);
        self
    }
}

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<_> = self.0.iter().map(Fault::to_string).collect();
        formatter.write_str(&faults.join("\n"))
    }
}

impl std::error::Error for Faults {}

/// What came of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Passed(String),
    /// There was nothing to try, or the operator said not to. A check that fails to run is a fault.
    Skipped(String),
    Note(Fault),
    Fault(Fault),
}

impl Finding {
    pub fn offline(what: impl fmt::Display) -> Self {
        Self::Skipped(format!("{what} is not contacted (--offline)"))
    }
}
