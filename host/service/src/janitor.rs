//! What the service does unasked: it takes up sessions that nobody runs, lets old questions lapse, and prunes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use host_core::{
    Decision, Question, SessionFilter, SessionId, SessionSummary, Status, UserName, text,
};
use host_harness::{Error, Intake};
use jiff::Timestamp;
use serde_json::json;

use crate::queue::Job;
use crate::{Service, log};

const TICK: Duration = Duration::from_secs(1);
const TICKS_TO_RECOVER: u64 = 10;
const TICKS_TO_PRUNE: u64 = 3600;

impl Service {
    pub(crate) async fn tidy(self: &Arc<Self>) {
        let mut unlapsing = HashMap::new();
        for tick in 0.. {
            let chores = async {
                if tick % TICKS_TO_RECOVER == 0 || self.store.cluster().is_some() {
                    self.recover().await?;
                }
                self.expire(&mut unlapsing).await?;
                // The live release's own sessions can make a canary clearly worse, too.
                if tick % TICKS_TO_RECOVER == 0 {
                    self.host.current().await.harness.releases().await?.judge(None).await?;
                }
                if let Some(retention) =
                    self.settings.retention.filter(|_| tick % TICKS_TO_PRUNE == 0)
                {
                    tokio::spawn(Arc::clone(self).prune(Timestamp::now() - retention.0));
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = chores.await {
                log("error", "a chore failed", json!({"cause": text::with_causes(&error)}));
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// It can take minutes, which no takeover must wait for.
    async fn prune(self: Arc<Self>, before: Timestamp) {
        match self.store.prune(before).await {
            Ok(sessions) => log("info", "old sessions are pruned", json!({"sessions": sessions})),
            Err(error) => {
                log("error", "a chore failed", json!({"cause": text::with_causes(&error)}))
            }
        }
    }

    /// Queues each accepted session that no process has, from the oldest, and forgets those that another has taken.
    pub(crate) async fn recover(self: &Arc<Self>) -> Result<(), Error> {
        let mut taken = self.pool().queue.waiting();
        let unowned =
            [self.own(Status::Queued, None).await?, self.own(Status::Running, None).await?]
                .concat();
        self.schedule(|pool| {
            for SessionSummary { session, user, .. } in unowned.into_iter().rev() {
                taken.remove(&session);
                if !pool.queue.knows(&session) {
                    pool.queue.push(Job { session, user });
                }
            }
            pool.queue.withdraw(&taken);
        });
        Ok(())
    }

    /// A question that nobody answers is a refusal. Whether a call took effect is never guessed.
    /// `unlapsing` holds the sessions that need no second look, with the time of their last change.
    async fn expire(
        self: &Arc<Self>,
        unlapsing: &mut HashMap<SessionId, Timestamp>,
    ) -> Result<(), Error> {
        let Ok(snapshot) = self.ready().await else { return Ok(()) };
        let (harness, after) =
            (&snapshot.harness, snapshot.harness.config().settings.approvals.expire_after);
        let limit = Timestamp::now() - after.0;
        let (overdue, known) =
            (self.own(Status::Waiting, Some(limit)).await?, std::mem::take(unlapsing));
        let complain = |session: &SessionId, error: &Error| {
            log(
                "warning",
                "a question could not lapse",
                json!({"session": session, "cause": text::with_causes(error)}),
            );
        };
        for SessionSummary { session, user, updated, .. } in overdue {
            let mut waits = Vec::new();
            if known.get(&session) != Some(&updated) {
                match harness.session(&session).await {
                    Ok(report) => waits = report.waits,
                    Err(error) => {
                        complain(&session, &error);
                        continue;
                    }
                }
            }
            waits.retain(|wait| !matches!(wait.question, Question::UnknownOutcome { .. }));
            if waits.is_empty() {
                unlapsing.insert(session, updated);
                continue;
            }
            for wait in waits.into_iter().filter(|wait| wait.asked < limit) {
                let decision =
                    Decision::Denied { reason: Some(format!("nobody answered within {after}")) };
                let intake =
                    Intake::Decision { session: session.clone(), wait: Some(wait.id), decision };
                // One that cannot be taken now, as when a person has just answered, does not hold up the others.
                if let Err(error) = harness
                    .accept(intake, &UserName::host(), None, Arc::new(self.watcher(user.clone())))
                    .await
                {
                    complain(&session, &error);
                }
            }
            if self
                .summary(&session)
                .await
                .is_ok_and(|now| now.is_some_and(|now| now.status == Status::Queued))
            {
                self.schedule(|pool| pool.queue.push(Job { session, user }));
            }
        }
        Ok(())
    }

    /// Of this set-up, and owned by no process.
    async fn own(
        &self,
        status: Status,
        before: Option<Timestamp>,
    ) -> Result<Vec<SessionSummary>, Error> {
        let queue = Some(self.host.current().await.harness.config().queue());
        Ok(self
            .store
            .sessions(SessionFilter {
                status: Some(status),
                queue,
                before,
                is_unowned: true,
                ..SessionFilter::latest(u32::MAX)
            })
            .await?)
    }
}
