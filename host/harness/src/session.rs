//! Beginning a session, and going on with one.

use std::sync::Arc;

use host_core::{
    Decision, Ending, Event, EventKind, EventPath, Fault, HOST, Observer, Question, SessionId,
    SessionState, Speech, Status, Unobserved, Usage, Wait, Workspace,
};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::intake::{Intake, choose_wait, no_such_session};

use crate::{Error, Harness, Prepared};

/// A message for an agent, or a graph's input.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub input: String,
    /// An id that exists continues that conversation, and a new one names this one.
    pub session: Option<SessionId>,
    /// Default: the session's own, or else the default agent.
    pub agent: Option<String>,
    /// In place of an agent: a graph's file, or its name in the config. A harness reads it once; see [`Harness::reread`].
    pub graph: Option<std::path::PathBuf>,
    /// A conversation from elsewhere, which a new session begins with.
    pub earlier: Vec<Speech>,
    /// From [`Harness::workspace`]. Default: the session's own.
    pub workspace: Option<Workspace>,
    /// For a new session. Default: the one that is live for its user.
    pub release: Option<host_core::ReleaseName>,
}

/// How a caller follows a run, and stops it.
#[derive(Clone)]
pub struct Watch {
    pub observer: Arc<dyn Observer>,
    pub cancel: CancellationToken,
}

impl Default for Watch {
    fn default() -> Self {
        Self { observer: Arc::new(Unobserved), cancel: CancellationToken::new() }
    }
}

/// Where a session stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub session: SessionId,
    pub status: Status,
    pub answer: Option<String>,
    pub reason: String,
    /// Of the whole session.
    pub usage: Usage,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Wait>,
    /// What it runs, and how many events it has.
    #[serde(skip)]
    pub subject: Option<host_core::Subject>,
    #[serde(skip)]
    pub events: u64,
}

impl Report {
    pub fn of(session: &SessionId, state: &SessionState) -> Self {
        let (answer, reason) =
            state.ending.clone().map(|ending| (ending.answer, ending.reason)).unwrap_or_default();
        Self {
            session: session.clone(),
            status: state.status,
            answer,
            reason,
            usage: state.usage,
            subject: state.start.as_ref().map(|start| start.subject.clone()),
            events: state.length,
            waits: state.open_waits().to_vec(),
        }
    }
}

impl Harness {
    /// Loads what `run` would use, or says why it cannot start, before there is an input.
    pub async fn prepare(&self, run: &Run) -> Result<Prepared, Error> {
        let session = run.session.clone().unwrap_or_else(SessionId::random);
        let state = SessionState::fold(self.store().await?.events(&session, 0).await?);
        Ok(self.aim(run, &self.user, &session, &state).await?.program.prepared.clone())
    }

    /// The inner fault is the input's own. An outer one says that nothing could run it.
    pub async fn check_input(
        &self,
        run: &Run,
        user: &host_core::UserName,
    ) -> Result<Result<(), Fault>, Error> {
        let target = self.aim(run, user, &SessionId::random(), &SessionState::default()).await;
        Ok(target
            .map_err(
                |error| {
                    if let Error::Usage(faults) = error { Error::Plugin(faults) } else { error }
                },
            )?
            .program
            .check_input(&run.input))
    }

    /// Runs until there is an answer, a limit or a question for a person.
    ///
    /// Stop it through [`Watch::cancel`]. Dropping the future is like a crash: the session then needs [`Self::resume`] or [`Self::cancel`].
    pub async fn run(&self, run: Run, watch: Watch) -> Result<Report, Error> {
        self.go_on(Intake::Input(run), &self.user, watch).await
    }

    /// Answers a question and goes on. `wait` says which, where several are open.
    pub async fn decide(
        &self,
        session: &SessionId,
        wait: Option<u64>,
        decision: Decision,
        watch: Watch,
    ) -> Result<Report, Error> {
        self.go_on(Intake::Decision { session: session.clone(), wait, decision }, &self.user, watch)
            .await
    }

    /// Like [`Self::decide`], for an answer as a person typed it.
    pub async fn answer(
        &self,
        session: &SessionId,
        wait: Option<u64>,
        typed: &str,
        watch: Watch,
    ) -> Result<Report, Error> {
        let wait = choose_wait(session, &self.session(session).await?, wait)?;
        let decision = wait
            .question
            .read_answer(typed)
            .map_err(|why| Fault::new(why, how_to_answer(session, &wait.question)))?;
        self.decide(session, Some(wait.id), decision, watch).await
    }

    /// Goes on after a crash, a cancellation or a failure. A session that has its answer is left as it is.
    pub async fn resume(&self, session: &SessionId, watch: Watch) -> Result<Report, Error> {
        self.go_on(Intake::Resume(session.clone()), &self.user, watch).await
    }

    /// What [`Self::run`], [`Self::decide`] and [`Self::resume`] do, in another user's name.
    pub async fn go_on(
        &self,
        intake: Intake,
        by: &host_core::UserName,
        watch: Watch,
    ) -> Result<Report, Error> {
        let recorder = self.claim(intake.session(), &watch).await?;
        if let Some(program) = self.take(intake, by, &recorder).await? {
            let ending =
                self.drive(&program, &recorder, &watch.cancel, CancellationToken::new()).await?;
            recorder.record(&EventPath::root(), EventKind::Stopped(ending)).await?;
            self.judge_release(&recorder).await;
        }
        Ok(Report::of(recorder.session(), &recorder.state()))
    }

    /// Gives up a session that waits, or that a crash has left in the middle of a run.
    pub async fn cancel(&self, session: &SessionId, watch: Watch) -> Result<Report, Error> {
        let recorder = self.claim(session.clone(), &watch).await?;
        self.subject_of(session, &recorder.state())?;
        let status = recorder.state().status;
        if !status.can_become(Status::Cancelled) {
            return Err(Fault::new(
                format!("session {session} has ended: it is {status}"),
                "there is nothing to cancel",
            )
            .into());
        }
        recorder.record(&EventPath::root(), EventKind::Stopped(Ending::cancelled())).await?;
        Ok(Report::of(session, &recorder.state()))
    }

    /// Whether it is of an agent or a graph, and of this config.
    pub async fn can_continue(&self, session: &SessionId) -> Result<bool, Error> {
        Ok(self.subject_of(session, &self.session(session).await?).is_ok())
    }

    /// A session as it is stored, whoever owns it.
    pub async fn session(&self, session: &SessionId) -> Result<SessionState, Error> {
        self.events(session).await.map(SessionState::fold)
    }

    /// A session's journal, from its start.
    pub async fn events(&self, session: &SessionId) -> Result<Vec<Event>, Error> {
        let events = self.store().await?.events(session, 0).await?;
        if events.is_empty() { Err(no_such_session(session).into()) } else { Ok(events) }
    }
}

/// The commands that settle a question.
pub fn how_to_answer(session: impl std::fmt::Display, question: &Question) -> String {
    match question {
        Question::Approval { .. } => {
            format!("`{HOST} approve {session}` or `{HOST} deny {session}`")
        }
        Question::Value { .. } => format!("`{HOST} answer {session} VALUE`"),
        Question::UnknownOutcome { .. } => {
            format!(
                "find out, and say so with `{HOST} answer {session} happened|not-happened|again`"
            )
        }
    }
}
