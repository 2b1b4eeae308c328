//! What a caller can do with sessions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use host_core::{
    Decision, Digest, Event, EventKind, Receipt, SessionFilter, SessionId, SessionSummary, Speech,
    Status, Subject, UserName, Wait,
};
use host_harness::{Braked, Error, Harness, Intake, Report, Run, Watch, patiently};
use serde::Serialize;
use serde_json::json;

use crate::access::no_session;
use crate::queue::Job;
use crate::{Caller, Refusal, Role, Service};

/// In seconds.
const SOON: u64 = 5;

const LONGEST_INBOX: usize = 500;

#[derive(Default)]
pub struct Submission {
    /// With none, a new one begins.
    pub session: Option<SessionId>,
    pub agent: Option<String>,
    pub input: String,
    pub earlier: Vec<Speech>,
    /// A second submission with the same key starts nothing.
    pub key: Option<String>,
}

pub enum Answer {
    Decision(Decision),
    /// As a person would type it.
    Typed(String),
}

/// A question in an inbox.
#[derive(Serialize)]
pub struct Pending {
    pub session: SessionId,
    pub user: UserName,
    pub title: String,
    pub second_person: bool,
    #[serde(flatten)]
    pub wait: Wait,
}

impl Service {
    /// Gives the session once it is queued for good.
    pub async fn submit(
        self: &Arc<Self>,
        caller: &Caller,
        submission: Submission,
    ) -> Result<Report, Refusal> {
        let Submission { session, agent, input, earlier, key } = submission;
        let snapshot = self.ready().await?;
        let receipt = key.map(|key| Receipt {
            key: caller.key(&key),
            content: Digest::of_json(json!([agent, input, earlier])),
        });
        let (session, events) = match (session, &receipt) {
            (Some(session), _) => {
                self.owned(caller, &session).await?;
                (session.clone(), self.store.events(&session, 0).await?)
            }
            (None, Some(receipt)) => (
                SessionId::of(receipt.key),
                self.store.events(&SessionId::of(receipt.key), 0).await?,
            ),
            (None, None) => (SessionId::unguessable(), Vec::new()),
        };
        let state = host_core::SessionState::fold(through_the_run_of(receipt.as_ref(), events));
        match receipt.as_ref().and_then(|new| Some(state.receipt(&new.key)? == new)) {
            Some(true) => return Ok(Report::of(&session, &state)),
            Some(false) => {
                return Err(Refusal::Conflict(
                    "this Idempotency-Key has been used for another request".to_owned(),
                ));
            }
            None => {}
        }
        let harness = &snapshot.harness.serving(&caller.user, state.start.as_ref()).await?;
        let own =
            state.start.as_ref().map(|start| harness.name_of(&start.subject).unwrap_or_default());
        let name = agent.or(own).unwrap_or_else(|| "default".to_owned());
        let (agent, graph) = match caller.subject(harness, &name)? {
            Subject::Graph(file) => (None, Some(file)),
            _ => (Some(name.clone()), None),
        };
        if let Some(brake) = self.brakes.on(&Braked::Agent(name)) {
            return Err(Refusal::Braked(brake.message));
        }
        if let Some(seconds) = harness.budget_returns_in(&caller.user).await? {
            let (why, seconds) = match self.pool().queue.is_running_for(&caller.user) {
                true => ("your tokens for today are spent, or set aside for runs under way", SOON),
                false => ("your tokens for today are spent", seconds),
            };
            return Err(Refusal::Busy { why: why.to_owned(), seconds });
        }
        let release = harness.config().release.as_ref().map(|release| release.name.clone());
        let run = Run { input, session: Some(session), agent, graph, earlier, ..Run::default() };
        snapshot
            .harness
            .check_input(&Run { release, ..run.clone() }, &caller.user)
            .await?
            .map_err(|fault| Refusal::Invalid(fault.message))?;
        self.enqueue(&snapshot.harness, Intake::Input(run), caller, &caller.user, receipt).await
    }

    pub async fn answer(
        self: &Arc<Self>,
        caller: &Caller,
        session: &SessionId,
        wait: Option<u64>,
        answer: Answer,
    ) -> Result<Report, Refusal> {
        let snapshot = self.ready().await?;
        let summary = self.summary(session).await?.ok_or_else(|| no_session(session))?;
        let state = snapshot.harness.session(session).await?;
        let mut waits = state
            .open_waits()
            .iter()
            .filter(|open| caller.may_answer(&snapshot.harness, &summary.user, open));
        let found = match (wait, waits.clone().count()) {
            (Some(id), _) => waits.find(|open| open.id == id),
            (None, 0 | 1) => waits.next(),
            (None, _) => {
                return Err(Refusal::Conflict(
                    "several questions are open; name one as `wait`".to_owned(),
                ));
            }
        };
        let Some(found) = found else {
            self.visible(caller, session).await?;
            return Err(Refusal::Conflict(format!("session {session} has no such open question")));
        };
        let decision = match answer {
            Answer::Decision(decision) => decision,
            Answer::Typed(typed) => found.question.read_answer(&typed).map_err(Refusal::Invalid)?,
        };
        if decision.runs_the_call()
            && snapshot.harness.needs_second_person(&found.question)
            && summary.user == caller.user
        {
            return Err(Refusal::Forbidden(
                "this call needs a second person's approval".to_owned(),
            ));
        }
        if summary.user == caller.user && !matches!(decision, Decision::Denied { .. }) {
            caller.may_still_use(&snapshot.harness, &state).await?;
        }
        let intake = Intake::Decision { session: session.clone(), wait: Some(found.id), decision };
        let report = self.enqueue(&snapshot.harness, intake, caller, &summary.user, None).await?;
        let is_theirs = caller.role == Role::Admin || summary.user == caller.user;
        Ok(if is_theirs { report } else { Report { waits: Vec::new(), ..report } })
    }

    pub async fn resume(
        self: &Arc<Self>,
        caller: &Caller,
        session: &SessionId,
    ) -> Result<Report, Refusal> {
        let (snapshot, summary) = (self.ready().await?, self.visible(caller, session).await?);
        caller.may_still_use(&snapshot.harness, &snapshot.harness.session(session).await?).await?;
        self.enqueue(
            &snapshot.harness,
            Intake::Resume(session.clone()),
            caller,
            &summary.user,
            None,
        )
        .await
    }

    pub async fn cancel(
        self: &Arc<Self>,
        caller: &Caller,
        session: &SessionId,
    ) -> Result<Report, Refusal> {
        let (snapshot, user) =
            (self.host.current().await, self.visible(caller, session).await?.user);
        let was_running = AtomicBool::new(false);
        let attempt = || async {
            let runs_here = self.give_up(session);
            let cancelled = snapshot
                .harness
                .cancel(
                    session,
                    Watch { observer: Arc::new(self.watcher(user.clone())), ..Watch::default() },
                )
                .await;
            let is_owned = matches!(cancelled, Err(Error::Store(host_core::StoreError::Owned(_))));
            was_running.fetch_or(runs_here || is_owned, Ordering::Relaxed);
            if let Some(cluster) = self.store.cluster().filter(|_| is_owned && !runs_here) {
                cluster.cancel(session).await?;
            }
            cancelled
        };
        let cancelled = patiently(attempt).await;
        if cancelled.is_ok() {
            self.pool().queue.withdraw(&[session.clone()].into());
        }
        match cancelled {
            Err(Error::Usage(_)) if was_running.into_inner() => self.report(caller, session).await,
            cancelled => Ok(cancelled?),
        }
    }

    pub async fn report(&self, caller: &Caller, session: &SessionId) -> Result<Report, Refusal> {
        self.visible(caller, session).await?;
        Ok(Report::of(session, &self.host.current().await.harness.session(session).await?))
    }

    pub async fn events(
        &self,
        caller: &Caller,
        session: &SessionId,
    ) -> Result<Vec<Event>, Refusal> {
        self.visible(caller, session).await?;
        Ok(self
            .store
            .events(session, 0)
            .await?
            .into_iter()
            .map(|event| caller.view(event))
            .collect())
    }

    pub async fn sessions(
        &self,
        caller: &Caller,
        mut filter: SessionFilter,
    ) -> Result<Vec<SessionSummary>, Refusal> {
        if caller.role != Role::Admin
            && filter.user.replace(caller.user.clone()).is_some_and(|asked| asked != caller.user)
        {
            caller.require(Role::Admin)?;
        }
        let (mut sessions, snapshot) =
            (self.store.sessions(filter).await?, self.host.current().await);
        let names: HashMap<_, _> = snapshot
            .harness
            .config()
            .graphs()
            .map(|(name, file, _)| (Subject::Graph(file).to_string(), name))
            .collect();
        for session in &mut sessions {
            if let Some(name) = names.get(&session.subject) {
                session.subject = format!("graph {name}");
            }
        }
        Ok(sessions)
    }

    /// The open questions that the caller may answer, or has asked for.
    pub async fn inbox(&self, caller: &Caller) -> Result<Vec<Pending>, Refusal> {
        let (snapshot, mut inbox) = (self.host.current().await, Vec::new());
        let user = (caller.role == Role::User).then(|| caller.user.clone());
        let filter = SessionFilter {
            status: Some(Status::Waiting),
            user,
            queue: Some(snapshot.harness.config().queue()),
            ..SessionFilter::latest(u32::MAX)
        };
        for SessionSummary { session, user, title, .. } in self.store.sessions(filter).await? {
            if inbox.len() >= LONGEST_INBOX {
                break;
            }
            for wait in snapshot
                .harness
                .session(&session)
                .await?
                .waits
                .into_iter()
                .filter(|wait| caller.may_answer(&snapshot.harness, &user, wait))
            {
                let second_person = snapshot.harness.needs_second_person(&wait.question);
                inbox.push(Pending {
                    session: session.clone(),
                    user: user.clone(),
                    title: title.clone(),
                    second_person,
                    wait,
                });
            }
        }
        Ok(inbox)
    }

    /// What to tell the user of a session that a brake holds.
    pub async fn brake_message(&self, report: &Report) -> Result<Option<String>, Refusal> {
        let harness = &self.host.current().await.harness;
        let agent = report.subject.as_ref().and_then(|subject| harness.name_of(subject));
        let events = self.store.events(&report.session, 0).await?;
        let calls = events.iter().rev().find_map(|event| match &event.kind {
            EventKind::Replied { reply, .. } => Some(&reply.calls),
            _ => None,
        });
        let tools = calls.into_iter().flatten().map(|call| Braked::Tool(call.tool.clone()));
        let own = agent
            .map(Braked::Agent)
            .into_iter()
            .chain(tools)
            .find_map(|what| self.brakes.on(&what));
        let usual = || {
            (!self.brakes.list().is_empty())
                .then(|| harness.config().settings.brake.message.clone())
        };
        Ok(own.map(|brake| brake.message).or_else(usual))
    }

    /// Not even an admin speaks in another user's session, whose memory it holds.
    async fn owned(&self, caller: &Caller, session: &SessionId) -> Result<(), Refusal> {
        match self.visible(caller, session).await?.user == caller.user {
            true => Ok(()),
            false => Err(Refusal::Forbidden(format!("session {session} is another user's"))),
        }
    }

    /// Runs in a task of its own, so that a client that hangs up leaves nothing half accepted.
    async fn enqueue(
        self: &Arc<Self>,
        harness: &Arc<Harness>,
        intake: Intake,
        caller: &Caller,
        owner: &UserName,
        receipt: Option<Receipt>,
    ) -> Result<Report, Refusal> {
        self.take_place(owner)?;
        let (service, harness, by, user) =
            (Arc::clone(self), Arc::clone(harness), caller.user.clone(), owner.clone());
        let accepting = self.tasks.spawn(async move {
            let accepted = patiently(|| {
                harness.accept(
                    intake.clone(),
                    &by,
                    receipt.clone(),
                    Arc::new(service.watcher(user.clone())),
                )
            })
            .await;
            service.schedule(|pool| {
                pool.queue.leave(&user);
                if let Ok(Report { session, status: Status::Queued, .. }) = &accepted {
                    pool.queue.push(Job { session: session.clone(), user });
                }
            });
            accepted
        });
        Ok(accepting.await.map_err(|crash| Refusal::not_ready(&crash.to_string()))??)
    }

    fn take_place(&self, user: &UserName) -> Result<(), Refusal> {
        let mut pool = self.pool();
        if pool.queue.queued >= self.settings.max_queued
            || pool.queue.queued_by(user) >= self.settings.max_queued_per_user
        {
            return Err(Refusal::Busy { why: "the queue is full".to_owned(), seconds: SOON });
        }
        pool.queue.enter(user);
        Ok(())
    }
}

impl Caller {
    /// One user's keys never meet another's.
    pub(crate) fn key(&self, key: &str) -> Digest {
        Digest::of_json(json!([self.user, key]))
    }

    async fn may_still_use(
        &self,
        harness: &Harness,
        session: &host_core::SessionState,
    ) -> Result<(), Refusal> {
        let harness = &harness.serving(&self.user, session.start.as_ref()).await?;
        let name = session.start.as_ref().and_then(|start| harness.name_of(&start.subject));
        self.subject(harness, &name.unwrap_or_default()).map(drop)
    }

    fn may_answer(&self, harness: &Harness, owner: &UserName, wait: &Wait) -> bool {
        *owner == self.user
            || self.role == Role::Admin
            || (self.role == Role::Approver && harness.needs_second_person(&wait.question))
    }
}

/// Leaves out the runs after the one that this receipt began, if it began one.
fn through_the_run_of(receipt: Option<&Receipt>, mut events: Vec<Event>) -> Vec<Event> {
    let is_it = |event: &Event| matches!(&event.kind, EventKind::Queued { receipt: seen @ Some(_), .. } if seen.as_ref() == receipt);
    let is_input =
        |event: &&Event| event.path.is_root() && matches!(event.kind, EventKind::Input { .. });
    if let Some(next) =
        events.iter().skip_while(|event| !is_it(event)).find(is_input).map(|event| event.sequence)
    {
        events.retain(|event| event.sequence < next);
    }
    events
}
