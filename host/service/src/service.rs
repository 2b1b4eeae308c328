//! The pool of workers, from its start to its drain.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use host_core::{Notice, SessionId, Status, Store, text};
use host_harness::{Brakes, Dequeued, Error, Harness, Reloading, ServeSettings, Snapshot, Watch};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::follow::Hub;
use crate::queue::{Job, Queue};
use crate::telemetry::Telemetry;
use crate::trip::Trip;
use crate::{Refusal, log};

/// At most this much of a drain is kept for the calls under way, with nothing more begun.
const LAST_CALLS: Duration = Duration::from_secs(15);

pub struct Service {
    pub host: Arc<Reloading>,
    /// As they were at the start.
    pub settings: ServeSettings,
    pub brakes: Arc<Brakes>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) hub: Hub,
    pub(crate) telemetry: Telemetry,
    pub(crate) trip: Trip,
    pool: Mutex<Pool>,
    /// No more work is taken on.
    /// Cancelled when a drain begins.
    pub draining: CancellationToken,
    /// Cancelled when a drain's time is up.
    pub stopping: CancellationToken,
    /// What a drain waits for.
    pub tasks: TaskTracker,
}

#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) queue: Queue,
    /// Cancels each running session for good.
    pub(crate) running: HashMap<SessionId, Arc<CancellationToken>>,
    /// Is cancelled when the set-up changes, so that every session goes on under the new one.
    pause: CancellationToken,
    /// Counts the changes of set-up and of brakes.
    changes: u64,
}

impl Service {
    /// Takes up whatever an earlier process had accepted.
    pub async fn start(harness: &Harness) -> Result<Arc<Self>, Error> {
        harness.check_approvals().await?;
        let settings = harness.config().settings.serve.clone();
        let service = Arc::new(Self {
            host: Reloading::start(harness, None, None).await?.into(),
            brakes: Arc::clone(harness.brakes().await?),
            store: Arc::clone(harness.store().await?),
            telemetry: Telemetry::new(harness.config())?,
            settings,
            hub: Hub::default(),
            trip: Trip::default(),
            pool: Mutex::default(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        service.recover().await?;
        let background = Arc::clone(&service);
        tokio::spawn(Arc::clone(&service).hear_notices());
        tokio::spawn(async move {
            let forever = async {
                tokio::join!(background.host.poll(), background.follow_changes(), background.tidy())
            };
            background.draining.run_until_cancelled(forever).await;
        });
        Ok(service)
    }

    /// The set-up as it is now, unless nothing may begin.
    pub async fn ready(&self) -> Result<Arc<Snapshot>, Refusal> {
        match self.host.current().await {
            _ if self.draining.is_cancelled() => {
                Err(Refusal::Unavailable("the host is shutting down".to_owned()))
            }
            snapshot if !snapshot.is_sound => {
                Err(Refusal::Unavailable("the host's config cannot be read".to_owned()))
            }
            snapshot => Ok(snapshot),
        }
    }

    /// Lets running sessions finish, for a time. Those that do not, and those that are queued, go on at the next start.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        let whole = self.settings.drain_timeout.0;
        let last_calls = LAST_CALLS.min(whole / 2);
        log("info", "draining", json!({"running": self.pool().queue.running}));
        if tokio::time::timeout(whole - last_calls, self.tasks.wait()).await.is_err() {
            self.pool().pause.cancel();
            drop(tokio::time::timeout(last_calls, self.tasks.wait()).await);
        }
        self.stopping.cancel();
        self.tasks.wait().await;
    }

    /// Resolves when a drain has stopped the last session.
    pub(crate) async fn drained(&self) {
        self.draining.cancelled().await;
        self.tasks.wait().await;
    }

    pub(crate) fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the pool, and then starts as many sessions as it has room for.
    pub(crate) fn schedule(self: &Arc<Self>, change: impl FnOnce(&mut Pool)) {
        let mut pool = self.pool();
        change(&mut pool);
        while !self.draining.is_cancelled()
            && let Some(job) = pool.queue.next(self.settings.workers.get())
        {
            let given_up = Arc::new(CancellationToken::new());
            pool.running.insert(job.session.clone(), Arc::clone(&given_up));
            self.tasks.spawn(Arc::clone(self).work(
                job,
                given_up,
                pool.pause.clone(),
                pool.changes,
            ));
        }
    }

    async fn work(
        self: Arc<Self>,
        job: Job,
        given_up: Arc<CancellationToken>,
        pause: CancellationToken,
        changes: u64,
    ) {
        let snapshot = self.host.current().await;
        let worked = match snapshot.is_sound {
            true => self.run(&snapshot.harness, &job, &given_up, pause).await,
            false => Ok(Some(Status::Queued)),
        };
        // The janitor finds one that could not be run again.
        let status = worked.inspect_err(|error| {
            log(
                "error",
                "a session could not be run",
                json!({"session": job.session, "cause": text::with_causes(error)}),
            )
        });
        self.schedule(|pool| {
            pool.queue.finish(&job);
            if pool.running.get(&job.session).is_some_and(|own| Arc::ptr_eq(own, &given_up)) {
                pool.running.remove(&job.session);
            }
            match status {
                Ok(Some(Status::Queued)) if pool.changes == changes => pool.queue.park(job),
                Ok(Some(Status::Queued)) => pool.queue.push(job),
                Ok(_) | Err(_) => {}
            }
        });
    }

    /// Gives the session's status, unless another has run it.
    async fn run(
        self: &Arc<Self>,
        harness: &Harness,
        job: &Job,
        given_up: &CancellationToken,
        pause: CancellationToken,
    ) -> Result<Option<Status>, Error> {
        let watcher = Arc::new(self.watcher(job.user.clone()));
        let watch = Watch { observer: watcher.clone(), cancel: given_up.child_token() };
        let cancel = watch.cancel.clone();
        let mut working =
            std::pin::pin!(harness.work(&job.session, watch, pause, || given_up.is_cancelled()));
        let worked = tokio::select! {
            report = &mut working => report?,
            () = self.stopping.cancelled() => { cancel.cancel(); working.await? }
        };
        let report = match worked {
            Dequeued::Here(report) => report,
            Dequeued::Elsewhere => return Ok(None),
            Dequeued::Lacking(lacking) => {
                log(
                    "warning",
                    "a session is left for a node that has its pins and grants",
                    json!({"session": job.session, "lacking": lacking}),
                );
                return Ok(Some(Status::Queued));
            }
        };
        if let Some(agent) = report.subject.as_ref().and_then(|subject| harness.name_of(subject)) {
            watcher.finish(&agent, &report);
            self.judge(harness, agent, &job.user, report.status).await?;
        }
        Ok(Some(report.status))
    }

    /// It goes on through a drain, in which sessions are still followed and cancelled.
    async fn hear_notices(self: Arc<Self>) {
        let Some(cluster) = self.store.cluster() else { return };
        let mut notices = cluster.notices();
        while let Some(notice) = self.stopping.run_until_cancelled(notices.recv()).await {
            match notice {
                Ok(Notice::Appended(session)) => self.hub.alert(&session),
                Ok(Notice::Cancel(session)) => {
                    let runs_here = self.pool().running.contains_key(&session);
                    if runs_here && cluster.is_cancelled(&session).await.unwrap_or(false) {
                        self.give_up(&session);
                    }
                }
                Ok(Notice::TokenRevoked) | Err(_) => self.hub.doubt_all(),
            }
        }
    }

    /// False if the session does not run here.
    pub(crate) fn give_up(&self, session: &SessionId) -> bool {
        self.pool().running.get(session).inspect(|given_up| given_up.cancel()).is_some()
    }

    async fn follow_changes(self: &Arc<Self>) {
        let (mut snapshots, mut brakes) = (self.host.subscribe(), self.brakes.changes());
        snapshots.mark_changed();
        loop {
            let is_reload = tokio::select! {
                _ = snapshots.changed() => true,
                _ = brakes.changed() => false,
            };
            for fault in snapshots.borrow().toolbox.warnings.0.iter().filter(|_| is_reload) {
                log("warning", &fault.message, json!({"at": fault.place, "fix": fault.fix}));
            }
            self.schedule(|pool| {
                if is_reload {
                    std::mem::take(&mut pool.pause).cancel();
                }
                pool.changes += 1;
                pool.queue.unpark();
            });
        }
    }
}
