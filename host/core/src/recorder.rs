//! One session in memory: its events, and the way to add to them.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use jiff::Timestamp;

use crate::{
    Digest, Durability, Effect, Ending, Event, EventKind, EventPath, FORMAT_VERSION, Journal,
    SessionId, Start, Status, StoreError, Usage, Wait, Workspace,
};

/// Watches a session while it runs.
pub trait Observer: Send + Sync {
    /// An event has been stored.
    fn event(&self, _event: &Event) {}

    /// A piece of the reply that a model is writing at `path`.
    fn text(&self, _path: &EventPath, _piece: &str) {}

    /// What the call at `path` wrote to its standard output and error. It is not journalled.
    fn printed(&self, _path: &EventPath, _text: &str) {}

    fn progress(&self, _path: &EventPath, _progress: &Progress) {}

    /// The `read` call at `path` tried to change something, and was refused in these words.
    fn overreached(&self, _path: &EventPath, _refusal: &str) {}
}

/// How far a call says that it has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

pub struct Unobserved;

impl Observer for Unobserved {}

/// The fold of a session's events that every layer needs.
#[derive(Default)]
pub struct SessionState {
    pub events: Vec<Event>,
    pub start: Option<Start>,
    pub workspace: Option<Workspace>,
    pub status: Status,
    /// How the latest run stopped, unless one is under way.
    pub ending: Option<Ending>,
    pub usage: Usage,
    pub waits: Vec<Wait>,
    by_path: HashMap<EventPath, Vec<usize>>,
}

impl SessionState {
    pub fn fold(events: impl IntoIterator<Item = Event>) -> Self {
        let mut state = Self::default();
        events.into_iter().for_each(|event| state.apply(event));
        state
    }

    /// What has happened at exactly this path, in order.
    pub fn at(&self, path: &EventPath) -> impl DoubleEndedIterator<Item = &EventKind> {
        self.by_path.get(path).into_iter().flatten().map(|&index| &self.events[index].kind)
    }

    fn apply(&mut self, event: Event) {
        // Whatever follows a question at its path settles or replaces it.
        self.waits.retain(|wait| wait.path != event.path);
        self.usage += event.kind.usage();
        if let Some(status) = event.kind.status() {
            self.status = status;
            self.ending = None;
        }
        match &event.kind {
            EventKind::Started(start) => {
                self.workspace = start.workspace.clone();
                self.start = Some(start.clone());
            }
            EventKind::Mounted(workspace) => self.workspace = Some(workspace.clone()),
            EventKind::Asked(question) => self.waits.push(Wait {
                id: event.sequence,
                path: event.path.clone(),
                question: question.clone(),
            }),
            EventKind::Stopped(ending) => self.ending = Some(ending.clone()),
            _ => {}
        }
        self.by_path.entry(event.path.clone()).or_default().push(self.events.len());
        self.events.push(event);
    }
}

/// A session that this process owns.
pub struct Recorder {
    session: SessionId,
    /// Held for the whole of an append, so that parallel calls take sequence numbers in turn.
    journal: tokio::sync::Mutex<Box<dyn Journal>>,
    state: RwLock<SessionState>,
    observer: Arc<dyn Observer>,
}

impl Recorder {
    pub fn new(
        session: SessionId,
        journal: Box<dyn Journal>,
        events: Vec<Event>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let state = RwLock::new(SessionState::fold(events));
        Self { session, journal: journal.into(), state, observer }
    }

    pub fn session(&self) -> &SessionId {
        &self.session
    }

    pub fn observer(&self) -> &Arc<dyn Observer> {
        &self.observer
    }

    pub fn state(&self) -> RwLockReadGuard<'_, SessionState> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The key of the call at `path`, which is the same in every retry and resume.
    pub fn idempotency_key(&self, path: &EventPath) -> String {
        let state = self.state();
        let nonce = state.start.as_ref().map_or("", |start| &start.nonce);
        Digest::of(format!("{}\n{nonce}\n{path}", self.session)).key()
    }

    /// Stores an event, and only then lets anything see it. The future must not be dropped half
    /// way, or the store may hold an event that this recorder lacks and refuse all later ones.
    pub async fn record(&self, path: &EventPath, kind: EventKind) -> Result<(), StoreError> {
        let journal = self.journal.lock().await;
        let event = Event {
            version: FORMAT_VERSION,
            session: self.session.clone(),
            sequence: self.state().events.len() as u64,
            time: Timestamp::now(),
            path: path.clone(),
            kind,
        };
        journal.append(event.clone(), durability(&event.kind)).await?;
        self.observer.event(&event);
        self.state.write().unwrap_or_else(PoisonError::into_inner).apply(event);
        Ok(())
    }
}

/// An effect must not outlive the record that it began, nor an answer the record of its run.
fn durability(kind: &EventKind) -> Durability {
    match kind {
        EventKind::Intent(execution) if execution.effect != Effect::Read => Durability::Synced,
        EventKind::Stopped(_) => Durability::Synced,
        _ => Durability::Written,
    }
}
