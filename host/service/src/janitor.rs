//! What the service does unasked: it takes up sessions that nobody runs, lets old questions lapse, and prunes.

use std::sync::Arc;
use std::time::Duration;

use host_core::{Decision, Question, SessionFilter, SessionSummary, Status, UserName, text};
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
        for tick in 0.. {
            let chores = async {
                self.expire().await?;
                if tick % TICKS_TO_RECOVER == 0 {
                    self.recover().await?;
                }
                if let Some(retention) =
                    self.settings.retention.filter(|_| tick % TICKS_TO_PRUNE == 0)
                {
                    let sessions = self.store.prune(Timestamp::now() - retention.0).await?;
                    log("info", "old sessions are pruned", json!({"sessions": sessions}));
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = chores.await {
                log("error", "a chore failed", json!({"cause": text::with_causes(&error)}));
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Queues each accepted session that no process has, from the oldest.
    pub(crate) async fn recover(self: &Arc<Self>) -> Result<(), Error> {
        for status in [Status::Running, Status::Queued] {
            let sessions = self.own(status, None).await?;
            self.schedule(|pool| {
                for SessionSummary { session, user, .. } in
                    sessions.into_iter().rev().filter(|summary| !summary.owned)
                {
                    if !pool.queue.knows(&session) {
                        pool.queue.push(Job { session, user });
                    }
                }
            });
        }
        Ok(())
    }

    /// A question that nobody answers is a refusal. Whether a call took effect is never guessed.
    async fn expire(self: &Arc<Self>) -> Result<(), Error> {
        let Ok(snapshot) = self.ready().await else { return Ok(()) };
        let (harness, after) =
            (&snapshot.harness, snapshot.harness.config().settings.approvals.expire_after);
        let limit = Timestamp::now() - after.0;
        for SessionSummary { session, user, .. } in self.own(Status::Waiting, Some(limit)).await? {
            let mut waits = harness.session(&session).await?.waits;
            waits.retain(|wait| {
                wait.asked < limit && !matches!(wait.question, Question::UnknownOutcome { .. })
            });
            for wait in waits {
                let decision =
                    Decision::Denied { reason: Some(format!("nobody answered within {after}")) };
                let intake =
                    Intake::Decision { session: session.clone(), wait: Some(wait.id), decision };
                // One that cannot be taken now, as when a person has just answered, does not hold up the others.
                if let Err(error) = harness
                    .accept(intake, &UserName::host(), None, Arc::new(self.watcher(user.clone())))
                    .await
                {
                    log(
                        "warning",
                        "a question could not lapse",
                        json!({"session": session, "cause": text::with_causes(&error)}),
                    );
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
                ..SessionFilter::latest(u32::MAX)
            })
            .await?)
    }
}
