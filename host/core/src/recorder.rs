//! The way to add to a session.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use jiff::Timestamp;

use crate::{
    Digest, Durability, Effect, Event, EventKind, EventPath, FORMAT_VERSION, Journal, Observer,
    SessionId, SessionState, StoreError, Tape, Unobserved,
};

/// A session that this process owns.
pub struct Recorder {
    session: SessionId,
    /// Held for the whole of a write. What is staged meanwhile shares the next one.
    writer: tokio::sync::Mutex<Writer>,
    staged: Mutex<Vec<Event>>,
    state: RwLock<SessionState>,
    observer: Arc<dyn Observer>,
    tape: Option<Arc<Tape>>,
}

struct Writer {
    /// `None` in a replay.
    journal: Option<Box<dyn Journal>>,
    /// After one failure the journal lacks events that the state has, so nothing more is written.
    failure: Option<StoreError>,
}

impl Recorder {
    pub fn new(
        session: SessionId,
        journal: Box<dyn Journal>,
        events: Vec<Event>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        Self {
            session,
            tape: None,
            writer: Writer { journal: Some(journal), failure: None }.into(),
            staged: Mutex::default(),
            state: RwLock::new(SessionState::fold(events)),
            observer,
        }
    }

    /// Goes on from `earlier`, stores nothing, and holds each new event against the tape.
    pub fn replaying(session: SessionId, earlier: &[Event], tape: Arc<Tape>) -> Self {
        Self {
            session,
            tape: Some(tape),
            writer: Writer { journal: None, failure: None }.into(),
            staged: Mutex::default(),
            state: RwLock::new(SessionState::fold(earlier.iter().cloned())),
            observer: Arc::new(Unobserved),
        }
    }

    /// In a replay, what stands in for the world.
    pub fn tape(&self) -> Option<&Tape> {
        self.tape.as_deref()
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

    /// A copy of the state without its events, to hold across a wait.
    pub fn outline(&self) -> SessionState {
        self.state().outline()
    }

    /// The key of the call at `path`, which is the same in every retry and resume.
    pub fn idempotency_key(&self, path: &EventPath) -> String {
        let state = self.state();
        let nonce = state.start.as_ref().map_or("", |start| &start.nonce);
        Digest::of(format!("{}\n{nonce}\n{path}", self.session)).key()
    }

    /// Stores an event, with any that are staged.
    pub async fn record(&self, path: &EventPath, kind: EventKind) -> Result<(), StoreError> {
        self.stage(path, kind)?;
        self.flush().await
    }

    /// Adds an event that is stored with the next. Flush before waiting, or acting on the world.
    pub fn stage(&self, path: &EventPath, kind: EventKind) -> Result<(), StoreError> {
        let mut state = self.state_mut();
        let event = Event {
            version: FORMAT_VERSION,
            session: self.session.clone(),
            sequence: state.length,
            time: Timestamp::now(),
            path: path.clone(),
            kind,
        };
        if let Some(to) = event.status().filter(|&to| !state.status.can_become(to)) {
            return Err(StoreError::Move { session: event.session, from: state.status, to });
        }
        match &self.tape {
            Some(tape) => tape.check(path, &event.kind),
            None => self.staged.lock().unwrap_or_else(PoisonError::into_inner).push(event.clone()),
        }
        state.apply(event);
        Ok(())
    }

    /// Stores what is staged, and only then lets the observer see it. The future must not be
    /// dropped half way, or a failure to store would go unseen.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let mut writer = self.writer.lock().await;
        writer.failure.clone().map_or(Ok(()), Err)?;
        let events: Arc<[Event]> =
            std::mem::take(&mut *self.staged.lock().unwrap_or_else(PoisonError::into_inner)).into();
        let Some((last, durability)) = events.last().zip(events.iter().map(durability).max())
        else {
            return Ok(());
        };
        if let Some(journal) = &writer.journal
            && let Err(cause) = journal.append(Arc::clone(&events), durability).await
        {
            let failure = StoreError::Recording {
                session: self.session.clone(),
                path: last.path.clone(),
                cause: cause.into(),
            };
            return Err(writer.failure.insert(failure).clone());
        }
        events.iter().for_each(|event| self.observer.event(event));
        Ok(())
    }

    /// Awaits `work`, and first stores what is staged if that means waiting.
    pub async fn flushing<T>(&self, work: impl Future<Output = T>) -> Result<T, StoreError> {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            output = &mut work => Ok(output),
            () = std::future::ready(()) => {
                self.flush().await?;
                Ok(work.await)
            }
        }
    }

    /// Frees the memory of finished work. The journal keeps it.
    pub fn forget(&self, path: &EventPath) {
        self.state_mut().forget(path);
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, SessionState> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An effect must not outlive the record that it began, nor an answer or an acceptance the record of it.
fn durability(event: &Event) -> Durability {
    match &event.kind {
        EventKind::Intent(execution) if execution.effect != Effect::Read => Durability::Synced,
        EventKind::Stopped(_) | EventKind::Queued { .. } => Durability::Synced,
        _ => Durability::Written,
    }
}
