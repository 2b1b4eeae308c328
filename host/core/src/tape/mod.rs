//! A stretch of a recorded session, played back in place of the world.
//!
//! Whatever would read from outside takes its answer from the tape, and each event that the run then
//! makes is held against the recorded one at the same path.

mod likeness;
mod turns;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::likeness::{is_compared, is_same};
use self::turns::Turns;
use crate::{Event, EventKind, EventPath, Execution};

pub struct Tape {
    reel: Mutex<Reel>,
    turns: Turns,
}

struct Reel {
    /// What has not been made again yet, by scope.
    left: HashMap<String, VecDeque<Event>>,
    /// The recorded run was stopped from outside, so a replay may get further than it did.
    is_cut_short: bool,
    departure: Option<Departure>,
}

/// Where a replay first does something else. One side is `None` where it did nothing there.
#[derive(Clone, Debug)]
pub struct Departure {
    pub path: EventPath,
    pub recorded: Option<EventKind>,
    pub replayed: Option<EventKind>,
}

impl Tape {
    pub fn new(events: &[Event], is_cut_short: bool) -> Self {
        let mut left = HashMap::<_, VecDeque<Event>>::new();
        let mut begun = HashSet::new();
        for event in events.iter().filter(|event| is_compared(&event.path, &event.kind)) {
            match event.kind {
                // Retries follow from the world, and not from the config.
                EventKind::Intent(_) if !begun.insert(&event.path) => continue,
                EventKind::Intent(_) => {}
                _ => _ = begun.remove(&event.path),
            }
            left.entry(event.path.enclosing_scope().to_owned())
                .or_default()
                .push_back(event.clone());
        }
        Self {
            reel: Mutex::new(Reel { left, is_cut_short, departure: None }),
            turns: Turns::default(),
        }
    }

    /// The next event at this path.
    pub fn next(&self, path: &EventPath) -> Option<EventKind> {
        self.reel().next(path).map(|event| event.kind.clone())
    }

    /// The same, if nothing else in its scope came before it.
    pub fn due(&self, path: &EventPath) -> Option<EventKind> {
        let reel = self.reel();
        let first = reel.left.get(path.enclosing_scope())?.front()?;
        (first.path == *path).then(|| first.kind.clone())
    }

    /// The next event at this path, once the answers that came before it have been given.
    pub async fn answer(&self, path: &EventPath) -> Option<EventKind> {
        let next = self.reel().next(path).cloned();
        self.turns.wait(next.as_ref().map_or(u64::MAX, |event| event.sequence)).await;
        next.map(|event| event.kind)
    }

    /// With the pin and the grants that it had then, so that an upgrade alone is no departure.
    pub fn as_recorded(&self, path: &EventPath, mut execution: Execution) -> Execution {
        if let Some(recorded) = self.reel().next(path).and_then(|event| event.kind.execution()) {
            (execution.pin, execution.grants) = (recorded.pin, recorded.grants.clone());
        }
        execution
    }

    /// Runs `work` to its end, or to its first departure. All that it made is then checked for what it lacks.
    pub async fn play(&self, work: impl Future<Output = ()>) -> Option<Departure> {
        self.turns.run(work, || self.reel().departure.is_some()).await;
        let mut reel = self.reel();
        let missed =
            reel.left.values().filter_map(VecDeque::front).min_by_key(|event| event.sequence);
        let missed = missed.map(|event| Departure {
            path: event.path.clone(),
            recorded: Some(event.kind.clone()),
            replayed: None,
        });
        reel.departure.take().or(missed)
    }

    /// Holds an event that the replay has made against the recorded one.
    pub(crate) fn check(&self, path: &EventPath, replayed: &EventKind) {
        let mut reel = self.reel();
        if reel.departure.is_some() || !is_compared(path, replayed) {
            return;
        }
        // A change of set-up shows where it changes a request or a call.
        let is_setup = |kind: &EventKind| matches!(kind, EventKind::Configured(_));
        if is_setup(replayed) && !reel.next(path).is_some_and(|next| is_setup(&next.kind)) {
            return;
        }
        let recorded = reel.take(path);
        let departs = match &recorded {
            Some(recorded) => !is_same(&recorded.kind, replayed),
            None => !reel.is_cut_short,
        };
        if departs {
            // What was recorded in its place says more than that nothing was.
            let instead = || reel.left.get(path.enclosing_scope())?.front().cloned();
            let recorded = recorded.or_else(instead).map(|event| event.kind);
            reel.departure =
                Some(Departure { path: path.clone(), recorded, replayed: Some(replayed.clone()) });
        }
    }

    fn reel(&self) -> MutexGuard<'_, Reel> {
        self.reel.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reel {
    fn next(&self, path: &EventPath) -> Option<&Event> {
        self.left.get(path.enclosing_scope())?.iter().find(|event| event.path == *path)
    }

    fn take(&mut self, path: &EventPath) -> Option<Event> {
        let scope = self.left.get_mut(path.enclosing_scope())?;
        scope.remove(scope.iter().position(|event| event.path == *path)?)
    }
}
