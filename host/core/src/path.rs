use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Where in a session something happens, such as `step:3/call:0`.
///
/// A path is the same in every run of the session, whatever order parallel work finishes in, so
/// resuming and replaying match events by it. The session's own events have the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventPath(Arc<str>);

impl EventPath {
    pub fn root() -> Self {
        Self::default()
    }

    /// A loop or graph that runs inside this path.
    pub fn scope(&self, name: &str) -> Self {
        self.join(format_args!("scope:{name}"))
    }

    /// One of several lines of work that run side by side.
    pub fn branch(&self, index: usize) -> Self {
        self.join(format_args!("branch:{index}"))
    }

    pub fn step(&self, number: u32) -> Self {
        self.join(format_args!("step:{number}"))
    }

    pub fn call(&self, index: usize) -> Self {
        self.join(format_args!("call:{index}"))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// How many levels this path lies below `scope`, if it lies in it at all.
    pub fn depth_in(&self, scope: &Self) -> Option<usize> {
        if self == scope {
            return Some(0);
        }
        let rest = self.0.strip_prefix(&*scope.0)?;
        let rest = if scope.is_root() { rest } else { rest.strip_prefix('/')? };
        Some(rest.split('/').count())
    }

    /// This path without the steps and calls at its end.
    pub fn enclosing_scope(&self) -> &str {
        let mut rest = &*self.0;
        loop {
            let (before, last) = rest.rsplit_once('/').unwrap_or(("", rest));
            if !last.starts_with("step:") && !last.starts_with("call:") {
                return rest;
            }
            rest = before;
        }
    }

    /// Whether it is that of a call that a plugin has made to another.
    pub fn is_inner_call(&self) -> bool {
        self.0.rsplit('/').take(2).filter(|segment| segment.starts_with("call:")).count() == 2
    }

    /// The names of the loops, graphs and nodes that this path lies in, from the outermost.
    pub fn scope_names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter_map(|segment| segment.strip_prefix("scope:"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn join(&self, segment: fmt::Arguments<'_>) -> Self {
        let separator = if self.is_root() { "" } else { "/" };
        Self(format!("{self}{separator}{segment}").into())
    }
}

impl From<&str> for EventPath {
    fn from(stored: &str) -> Self {
        Self(stored.into())
    }
}

impl fmt::Display for EventPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_whole_segments() {
        let root = EventPath::root();
        let call = root.step(12).call(0);
        assert_eq!(call.as_str(), "step:12/call:0");
        assert_eq!(call.depth_in(&root), Some(2));
        assert_eq!(call.depth_in(&root.step(12)), Some(1));
        assert_eq!(call.depth_in(&call), Some(0));
        assert_eq!(call.depth_in(&root.step(1)), None);
    }
}
