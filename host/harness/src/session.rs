//! Beginning a session, and going on with one.

use std::sync::Arc;

use host_core::{
    Budget, Context, Decision, Ending, Event, EventKind, EventPath, Fault, Observer, Question,
    Recorder, SessionId, SessionState, Spent, Start, Status, Subject, Unobserved, Usage, Wait,
    Workspace, text,
};
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::agent::DEFAULT;
use crate::program::{Program, Setting};
use crate::{Error, Harness, Prepared};

/// A message for an agent, or a graph's input.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub input: String,
    /// An id that exists continues that conversation, and a new one names this one.
    pub session: Option<SessionId>,
    /// Default: the session's own, or else the default agent.
    pub agent: Option<String>,
    /// In place of an agent: a graph's file, or its name in the config.
    pub graph: Option<std::path::PathBuf>,
    /// From [`Harness::workspace`]. Default: the session's own.
    pub workspace: Option<Workspace>,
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
            waits: state.open_waits().to_vec(),
        }
    }
}

impl Harness {
    /// Loads what `run` would use, or says why it cannot start, before there is an input.
    pub async fn prepare(&self, run: &Run) -> Result<Prepared, Error> {
        let (subject, workspace) = match &run.session {
            Some(session) => self.target(
                run,
                session,
                &SessionState::fold(self.store().await?.events(session).await?),
            )?,
            None => self.target(run, &SessionId::random(), &SessionState::default())?,
        };
        Ok(self.program(&subject, &Setting::new(workspace.as_ref())).await?.prepared.clone())
    }

    pub async fn run(&self, run: Run, watch: Watch) -> Result<Report, Error> {
        let recorder =
            self.claim(run.session.clone().unwrap_or_else(SessionId::random), &watch).await?;
        let (subject, workspace) = self.target(&run, recorder.session(), &recorder.state())?;
        let program = self.program(&subject, &Setting::new(workspace.as_ref())).await?;
        program.check_input(&run.input)?;
        let root = EventPath::root();
        if recorder.state().start.is_none() {
            self.begin(&recorder, subject, workspace)?;
        } else if let Some(workspace) =
            workspace.filter(|now| Some(now) != recorder.state().workspace.as_ref())
        {
            recorder.stage(&root, EventKind::Mounted(workspace))?;
        }
        recorder.stage(&root, EventKind::Input { text: run.input })?;
        self.drive(&program, recorder, watch).await
    }

    /// Answers a question and goes on. `wait` says which, where several are open.
    pub async fn decide(
        &self,
        session: &SessionId,
        wait: Option<u64>,
        decision: Decision,
        watch: Watch,
    ) -> Result<Report, Error> {
        let recorder = self.claim(session.clone(), &watch).await?;
        let subject = self.subject_of(session, &recorder.state())?;
        let wait = choose_wait(session, &recorder.state(), wait)?;
        if !wait.question.is_settled_by(&decision) {
            let fix = how_to_answer(session, &wait.question);
            return Err(Fault::new(format!("that is not what session {session} asks"), fix).into());
        }
        let program = self.program_as_mounted(&subject, &recorder).await?;
        recorder.stage(&EventPath::root(), EventKind::Resumed)?;
        recorder.record(&wait.path, EventKind::Decided { by: self.user.clone(), decision }).await?;
        self.drive(&program, recorder, watch).await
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
        let recorder = self.claim(session.clone(), &watch).await?;
        let subject = self.subject_of(session, &recorder.state())?;
        let report = Report::of(session, &recorder.state());
        if matches!(report.status, Status::Done | Status::Partial) {
            return Ok(report);
        }
        if report.status == Status::Queued {
            let fix = format!("give it one with `host run --session {session}`");
            return Err(Fault::new(
                format!("session {session} stopped before it had a message"),
                fix,
            )
            .into());
        }
        let program = self.program_as_mounted(&subject, &recorder).await?;
        recorder.record(&EventPath::root(), EventKind::Resumed).await?;
        self.drive(&program, recorder, watch).await
    }

    /// Gives up a session that waits, or that a crash has left in the middle of a run.
    pub async fn cancel(&self, session: &SessionId) -> Result<Report, Error> {
        let recorder = self.claim(session.clone(), &Watch::default()).await?;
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

    /// A session as it is stored, whoever owns it.
    pub async fn session(&self, session: &SessionId) -> Result<SessionState, Error> {
        self.events(session).await.map(SessionState::fold)
    }

    pub async fn events(&self, session: &SessionId) -> Result<Vec<Event>, Error> {
        let events = self.store().await?.events(session).await?;
        if events.is_empty() { Err(no_such_session(session).into()) } else { Ok(events) }
    }

    pub(crate) async fn claim(
        &self,
        session: SessionId,
        watch: &Watch,
    ) -> Result<Arc<Recorder>, Error> {
        let (journal, events) = self.store().await?.claim(&session).await?;
        Ok(Arc::new(Recorder::new(session, journal, events, Arc::clone(&watch.observer))))
    }

    pub(crate) fn begin(
        &self,
        recorder: &Recorder,
        subject: Subject,
        workspace: Option<Workspace>,
    ) -> Result<(), Error> {
        let start = Start {
            user: self.user.clone(),
            subject,
            nonce: SessionId::random().to_string(),
            config: self.config.path().map(ToOwned::to_owned),
            config_digest: self.config.digest(),
            release: env!("CARGO_PKG_VERSION").to_owned(),
            workspace,
        };
        Ok(recorder.stage(&EventPath::root(), EventKind::Started(start))?)
    }

    async fn drive(
        &self,
        program: &Program,
        recorder: Arc<Recorder>,
        watch: Watch,
    ) -> Result<Report, Error> {
        let (max_tokens, max_time) = program.allowance();
        let Spent { tokens, time } = recorder.state().this_run;
        let user = recorder.state().start.as_ref().map_or(&self.user, |start| &start.user).clone();
        let context = Context {
            deadline: Instant::now() + max_time.saturating_sub(time),
            budget: Budget::new(max_tokens.saturating_sub(tokens)),
            ..Context::unlimited(recorder, user, watch.cancel)
        };
        let ending = program.run(&context).await?;
        context.record(EventKind::Stopped(ending)).await?;
        Ok(Report::of(context.recorder.session(), &context.recorder.state()))
    }

    async fn program_as_mounted(
        &self,
        subject: &Subject,
        recorder: &Recorder,
    ) -> Result<Arc<Program>, Error> {
        let workspace = recorder.state().workspace.clone();
        self.program(subject, &Setting::new(workspace.as_ref())).await
    }

    /// What a session runs, if it exists and belongs to this config.
    fn subject_of(&self, session: &SessionId, state: &SessionState) -> Result<Subject, Fault> {
        let start = state.start.as_ref().ok_or_else(|| no_such_session(session))?;
        // Configs share a store by default, and another one's grants are not what was asked for.
        if let Some(own) =
            start.config.as_deref().filter(|&own| own.exists() && Some(own) != self.config.path())
        {
            let fix = format!("add --config {}", own.display());
            return Err(Fault::new(format!("session {session} belongs to another config"), fix));
        }
        match &start.subject {
            Subject::Agent(_) | Subject::Graph(_) => Ok(start.subject.clone()),
            Subject::Call(_) => {
                let fix = format!("see what came of it with `host trace {session}`");
                Err(Fault::new(
                    format!("session {session} is a single call, and cannot go on"),
                    fix,
                ))
            }
        }
    }

    /// The agent or graph and the folder for a new input, if the session can take one.
    fn target(
        &self,
        run: &Run,
        session: &SessionId,
        state: &SessionState,
    ) -> Result<(Subject, Option<Workspace>), Fault> {
        let asked_for = match (&run.agent, &run.graph) {
            (Some(_), Some(_)) => {
                return Err(Fault::new("both an agent and a graph are named", "name one"));
            }
            (agent, None) => agent.clone().map(Subject::Agent),
            (None, Some(file)) => Some(Subject::Graph(self.config.graph_file(file)?)),
        };
        let workspace = run.workspace.clone().or_else(|| state.workspace.clone());
        if state.start.is_none() {
            return Ok((
                asked_for.unwrap_or_else(|| Subject::Agent(DEFAULT.to_owned())),
                workspace,
            ));
        }
        let subject = self.subject_of(session, state)?;
        if asked_for.is_some_and(|asked_for| asked_for != subject) {
            let fix = "leave out --agent and --graph, or begin a new session";
            return Err(Fault::new(format!("session {session} belongs to {subject}"), fix));
        }
        match state.status {
            Status::Waiting => {
                let fix = state
                    .waits
                    .first()
                    .map(|wait| how_to_answer(session, &wait.question))
                    .unwrap_or_default();
                Err(Fault::new(format!("session {session} waits for an answer"), fix))
            }
            Status::Running => {
                let fix =
                    format!("let it finish; if no process runs it, with `host resume {session}`");
                Err(Fault::new(format!("session {session} is in the middle of a run"), fix))
            }
            Status::Queued
            | Status::Done
            | Status::Partial
            | Status::Failed
            | Status::Cancelled => Ok((subject, workspace)),
        }
    }
}

/// The commands that settle a question.
pub fn how_to_answer(session: impl std::fmt::Display, question: &Question) -> String {
    match question {
        Question::Approval { .. } => format!("`host approve {session}` or `host deny {session}`"),
        Question::Value { .. } => format!("`host answer {session} VALUE`"),
        Question::UnknownOutcome { .. } => {
            format!("find out, and say so with `host answer {session} happened|not-happened|again`")
        }
    }
}

fn choose_wait(session: &SessionId, state: &SessionState, id: Option<u64>) -> Result<Wait, Fault> {
    let candidates: Vec<_> =
        state.open_waits().iter().filter(|wait| id.is_none_or(|id| id == wait.id)).collect();
    let choice =
        || format!("name one with --wait: {}", text::list(state.waits.iter().map(|wait| wait.id)));
    match candidates[..] {
        [wait] => Ok(wait.clone()),
        _ if state.open_waits().is_empty() => Err(Fault::new(
            format!("session {session} waits for nothing: it is {}", state.status),
            format!("see what happened with `host trace {session}`"),
        )),
        [] => Err(Fault::new(format!("session {session} has no such open question"), choice())),
        _ => Err(Fault::new(format!("session {session} has several open questions"), choice())),
    }
}

fn no_such_session(session: &SessionId) -> Fault {
    Fault::new(format!("there is no session {session}"), "`host sessions` lists them")
}
