//! Following a session as it goes. The journal is the source, and the hub only saves waiting for it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use host_core::{Event, EventKind, SessionId, Status};
use host_harness::Report;
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout};

use crate::{Caller, Refusal, Service, Tokens};

/// A follower that is further behind than this reads the journal.
const MOST_HELD: usize = 64;

/// After this long with no news it reads the journal too, since another process may run the session.
const QUIET: Duration = Duration::from_secs(2);

/// A revoked token's stream ends within this time.
const RECHECK: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Update {
    Event(Arc<Event>),
    /// A piece of the reply under way. It is not stored, and a slow follower may miss some.
    Text(Arc<str>),
}

#[derive(Clone)]
enum News {
    Update(Update),
    /// Another node has added to the journal.
    Appended,
    /// The follower's token may have been revoked.
    Doubt,
}

#[derive(Default)]
pub(crate) struct Hub(Mutex<HashMap<SessionId, broadcast::Sender<News>>>);

impl Hub {
    pub(crate) fn publish(&self, session: &SessionId, update: impl FnOnce() -> Update) {
        if let Some(followers) = self.lock().get(session) {
            drop(followers.send(News::Update(update())));
        }
    }

    pub(crate) fn alert(&self, session: &SessionId) {
        self.lock()
            .get(session)
            .into_iter()
            .for_each(|followers| drop(followers.send(News::Appended)));
    }

    pub(crate) fn doubt_all(&self) {
        self.lock().values().for_each(|followers| drop(followers.send(News::Doubt)));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SessionId, broadcast::Sender<News>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Follower {
    service: Arc<Service>,
    caller: Caller,
    session: SessionId,
    live: broadcast::Receiver<News>,
    backlog: VecDeque<Event>,
    /// The sequence number of the next event to give.
    next: u64,
    is_behind: bool,
    has_stopped: bool,
    /// Whether it ends when a brake sends the session back to the queue.
    minds_brakes: bool,
    /// When its token was last seen to hold, unless there is reason to look again.
    checked: Option<Instant>,
}

impl Service {
    /// Each event from that sequence number, until the session waits or ends.
    pub async fn follow(
        self: &Arc<Self>,
        caller: &Caller,
        session: &SessionId,
        from: u64,
    ) -> Result<Follower, Refusal> {
        self.visible(caller, session).await?;
        let live = self
            .hub
            .lock()
            .entry(session.clone())
            .or_insert_with(|| broadcast::Sender::new(MOST_HELD))
            .subscribe();
        let (service, caller, session, backlog) =
            (Arc::clone(self), caller.clone(), session.clone(), VecDeque::new());
        Ok(Follower {
            service,
            caller,
            session,
            live,
            backlog,
            next: from,
            is_behind: true,
            has_stopped: false,
            minds_brakes: false,
            checked: Some(Instant::now()),
        })
    }

    /// What follows from `accepted`, for somebody who waits for an answer.
    pub async fn follow_run(
        self: &Arc<Self>,
        caller: &Caller,
        accepted: &Report,
    ) -> Result<Follower, Refusal> {
        let mut follower = self.follow(caller, &accepted.session, accepted.events).await?;
        (follower.has_stopped, follower.minds_brakes) = (has_stopped(accepted.status), true);
        Ok(follower)
    }

    /// The session once it waits or ends, or as it stands when a brake holds it or the host shuts down.
    pub async fn settled(
        self: &Arc<Self>,
        caller: &Caller,
        accepted: &Report,
    ) -> Result<Report, Refusal> {
        if has_stopped(accepted.status) {
            return Ok(accepted.clone());
        }
        let mut follower = self.follow_run(caller, accepted).await?;
        while follower.next().await?.is_some() {}
        self.report(caller, &accepted.session).await
    }
}

impl Follower {
    pub async fn next(&mut self) -> Result<Option<Update>, Refusal> {
        loop {
            if let Some(event) = self.backlog.pop_front() {
                self.next = event.sequence + 1;
                self.has_stopped |= self.minds_brakes
                    && matches!(event.kind, EventKind::Queued { .. })
                    && !self.service.brakes.list().is_empty();
                return Ok(Some(Update::Event(self.caller.view(event).into())));
            }
            if self.has_stopped {
                return Ok(None);
            }
            if self.checked.is_none_or(|checked| checked.elapsed() > RECHECK) {
                Tokens(self.service.store.clone())
                    .find(self.caller.token)
                    .await?
                    .ok_or(Refusal::Unknown)?;
                self.checked = Some(Instant::now());
            }
            if std::mem::take(&mut self.is_behind) {
                self.catch_up().await?;
                continue;
            }
            let received = tokio::select! {
                biased;
                received = timeout(QUIET, self.live.recv()) => received,
                () = self.service.drained() => return Ok(None),
            };
            match received.ok().and_then(Result::ok) {
                Some(News::Update(Update::Event(event))) if event.sequence < self.next => {}
                Some(News::Update(Update::Event(event))) if event.sequence == self.next => {
                    self.has_stopped = event.status().is_some_and(has_stopped);
                    self.backlog.push_back(Arc::unwrap_or_clone(event));
                }
                Some(News::Update(text @ Update::Text(_))) => return Ok(Some(text)),
                Some(News::Doubt) => (self.checked, self.is_behind) = (None, true),
                Some(News::Update(Update::Event(_)) | News::Appended) | None => {
                    self.is_behind = true
                }
            }
        }
    }

    /// The status is read first, so that no event that it follows from can be missed.
    async fn catch_up(&mut self) -> Result<(), Refusal> {
        let runs_here = self.service.pool().running.contains_key(&self.session);
        if let Some(cluster) = self.service.store.cluster().filter(|_| !runs_here) {
            cluster.follow(&self.session).await?;
        }
        let status = self.service.summary(&self.session).await?.map(|summary| summary.status);
        self.backlog = self.service.store.events(&self.session, self.next).await?.into();
        self.has_stopped =
            self.backlog.iter().rev().find_map(Event::status).or(status).is_none_or(has_stopped);
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut hub = self.service.hub.lock();
        // Its own receiver goes under the lock, or two that leave together would each count the other.
        self.live = broadcast::Sender::new(1).subscribe();
        if hub.get(&self.session).is_some_and(|followers| followers.receiver_count() == 0) {
            hub.remove(&self.session);
        }
    }
}

fn has_stopped(status: Status) -> bool {
    !matches!(status, Status::Queued | Status::Running)
}
