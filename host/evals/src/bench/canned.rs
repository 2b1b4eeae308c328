//! The replies and the faults of the case under way.

use std::sync::{Mutex, MutexGuard, PoisonError};

use host_core::{CannedReply, Json, Outcome, StandIn, ToolName};
use serde_json::Value;

use crate::likeness::is_within;
use crate::suite::case::Case;

#[derive(Default)]
pub(super) struct Canned(Mutex<Loaded>);

#[derive(Default)]
struct Loaded {
    /// Each `times` counts down.
    case: Case,
    lacking: Vec<String>,
}

impl Canned {
    pub(super) fn load(&self, case: &Case) {
        *self.loaded() = Loaded { case: case.clone(), lacking: Vec::new() };
    }

    pub(super) fn lacks(&self, what: String) {
        let lacking = &mut self.loaded().lacking;
        lacking.extend((!lacking.contains(&what)).then_some(what));
    }

    pub(super) fn lacking(&self) -> Vec<String> {
        self.loaded().lacking.clone()
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StandIn for Canned {
    fn tool(&self, tool: &ToolName, arguments: &Json) -> Option<Outcome> {
        let mut loaded = self.loaded();
        let canned = loaded.case.tools.iter_mut().find(|canned| {
            canned.tool == *tool
                && canned.times != Some(0)
                && is_within(
                    &Value::from(canned.arguments.clone()),
                    &arguments.parse().unwrap_or_default(),
                )
        })?;
        canned.times = canned.times.map(|left| left - 1);
        canned.outcome().ok()
    }

    fn http(&self, method: &str, url: &str) -> CannedReply {
        let canned = CannedReply::among(&self.loaded().case.http, method, url);
        canned.unwrap_or_else(|| {
            self.lacks(format!("a reply to \"{method} {url}\""));
            CannedReply::missing()
        })
    }

    fn command(&self, name: &str) -> Option<(i32, String)> {
        let canned = self
            .loaded()
            .case
            .commands
            .get(name)
            .map(|canned| (canned.status, canned.output.clone()));
        if canned.is_none() {
            self.lacks(format!("a result of the command `{name}`"));
        }
        canned
    }
}
