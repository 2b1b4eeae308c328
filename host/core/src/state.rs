//! The fold of a session's events that every layer needs.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use crate::{
    Digest, Ending, Event, EventKind, EventPath, Receipt, Start, Status, Usage, Wait, Workspace,
};

#[derive(Default)]
pub struct SessionState {
    pub start: Option<Start>,
    pub workspace: Option<Workspace>,
    pub status: Status,
    /// How the latest run stopped, unless one is under way.
    pub ending: Option<Ending>,
    pub usage: Usage,
    pub waits: Vec<Wait>,
    pub this_run: Spent,
    /// How many events there are, which is also the next one's sequence number.
    pub length: u64,
    /// The sequence number of the last [`EventKind::Resumed`].
    pub resumed_at: u64,
    /// And of the last [`EventKind::Remembered`], in any scope.
    pub remembered_at: Option<u64>,
    latest: Timestamp,
    scopes: BTreeMap<String, Scope>,
}

/// Since the last input. Time spent waiting, or dead, does not count.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub tokens: u64,
    pub time: Duration,
}

/// The events of one loop, or of one line of work in a graph.
#[derive(Default)]
struct Scope {
    events: Vec<Event>,
    by_path: HashMap<EventPath, Vec<usize>>,
}

impl SessionState {
    pub fn fold(events: impl IntoIterator<Item = Event>) -> Self {
        let mut state = Self::default();
        events.into_iter().for_each(|event| state.apply(event));
        state
    }

    pub(crate) fn outline(&self) -> Self {
        let (start, workspace, ending, waits) =
            (self.start.clone(), self.workspace.clone(), self.ending.clone(), self.waits.clone());
        Self { start, workspace, ending, waits, scopes: BTreeMap::new(), ..*self }
    }

    /// Of an earlier request with this key.
    pub fn receipt(&self, key: &Digest) -> Option<&Receipt> {
        self.at(&EventPath::root()).find_map(|event| match event {
            EventKind::Queued { receipt, .. } => {
                receipt.as_ref().filter(|receipt| receipt.key == *key)
            }
            _ => None,
        })
    }

    /// The questions of a cancelled or failed session lie dormant until it is resumed.
    pub fn open_waits(&self) -> &[Wait] {
        if matches!(self.status, Status::Cancelled | Status::Failed) { &[] } else { &self.waits }
    }

    /// The events of a scope, with those of its steps and their calls, in order.
    pub fn within(&self, scope: &EventPath) -> &[Event] {
        self.scopes.get(scope.as_str()).map_or(&[], |scope| &scope.events)
    }

    /// What has happened at exactly this path, in order.
    pub fn at(&self, path: &EventPath) -> impl DoubleEndedIterator<Item = &EventKind> + use<'_> {
        let found = self.scopes.get(path.enclosing_scope()).and_then(|scope| {
            Some(scope.by_path.get(path)?.iter().map(|&index| &scope.events[index].kind))
        });
        found.into_iter().flatten()
    }

    /// Spent by the scope at `path` and those below it, as far as they are in memory.
    pub fn tokens_in(&self, path: &EventPath) -> u64 {
        let below = self.scopes.range(below(path)).flat_map(|(_, scope)| &scope.events);
        below
            .chain(self.within(path))
            .map(|event| event.kind.usage().total())
            .fold(0, u64::saturating_add)
    }

    /// Frees the events of the scope at `path` and those below it, which nothing will ask for again.
    pub(crate) fn forget(&mut self, path: &EventPath) {
        self.scopes.remove(path.as_str());
        self.scopes.extract_if(below(path), |_, _| true).for_each(drop);
    }

    pub(crate) fn apply(&mut self, event: Event) {
        self.count(&event);
        // It holds for its own run alone.
        if matches!(event.kind, EventKind::OutOfTime) {
            return;
        }
        // Whatever follows a question at its path settles or replaces it.
        self.waits.retain(|wait| wait.path != event.path);
        if let Some(status) = event.status() {
            self.status = status;
            self.ending = None;
        }
        match &event.kind {
            EventKind::Started(start) => {
                self.workspace = start.workspace.clone();
                self.start = Some(start.clone());
            }
            EventKind::Mounted(workspace) => self.workspace = Some(workspace.clone()),
            EventKind::Input { .. } if event.path.is_root() => self.waits.clear(),
            EventKind::Remembered(_) => self.remembered_at = Some(event.sequence),
            // Work that has been left behind asks nothing any more.
            EventKind::Transition(crate::Transition { next: crate::Next::Nowhere, .. }) => {}
            EventKind::Transition(_) | EventKind::Finished { .. } => {
                self.waits.retain(|wait| wait.path.depth_in(&event.path).is_none())
            }
            EventKind::Resumed => self.resumed_at = event.sequence,
            EventKind::Asked(question) => self.waits.push(Wait {
                id: event.sequence,
                asked: event.time,
                path: event.path.clone(),
                question: question.clone(),
            }),
            EventKind::Stopped(ending) => self.ending = Some(ending.clone()),
            _ => {}
        }
        let scope = self.scopes.entry(event.path.enclosing_scope().to_owned()).or_default();
        scope.by_path.entry(event.path.clone()).or_default().push(scope.events.len());
        scope.events.push(event);
    }

    fn count(&mut self, event: &Event) {
        let (usage, since) = (event.kind.usage(), event.time.duration_since(self.latest));
        match event.kind {
            EventKind::Input { .. } if event.path.is_root() => self.this_run = Spent::default(),
            EventKind::Started(_) | EventKind::Resumed => {}
            _ if self.status != Status::Running => {}
            _ => self.this_run.time += Duration::try_from(since).unwrap_or_default(),
        }
        self.this_run.tokens = self.this_run.tokens.saturating_add(usage.total());
        self.usage += usage;
        self.length += 1;
        self.latest = event.time;
    }
}

/// `0` is the character after `/`.
fn below(path: &EventPath) -> std::ops::Range<String> {
    format!("{path}/")..format!("{path}0")
}
