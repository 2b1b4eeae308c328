//! What a session may take next, and from whom.

use std::sync::Arc;

use host_core::{
    Decision, EventKind, EventPath, Fault, HOST, Question, Recorder, ReleaseName, SessionId,
    SessionState, Start, Status, StoreError, Subject, UserName, Wait, Workspace, text,
};

use crate::agent::DEFAULT;
use crate::program::{Program, Setting};
use crate::{Error, Harness, Run, Watch, how_to_answer};

/// Something that sets a session going.
#[derive(Clone)]
pub enum Intake {
    Input(Run),
    /// `wait` says which question it settles, where several are open.
    Decision {
        session: SessionId,
        wait: Option<u64>,
        decision: Decision,
    },
    Resume(SessionId),
}

pub(crate) struct Target {
    subject: Subject,
    workspace: Option<Workspace>,
    release: Option<ReleaseName>,
    pub(crate) program: Arc<Program>,
}

impl Intake {
    pub(crate) fn session(&self) -> SessionId {
        match self {
            Self::Input(run) => run.session.clone().unwrap_or_else(SessionId::random),
            Self::Decision { session, .. } | Self::Resume(session) => session.clone(),
        }
    }
}

impl Harness {
    /// Stages the intake, and gives what is then to run. `None` where a session that has its answer is resumed.
    pub(crate) async fn take(
        &self,
        intake: Intake,
        by: &UserName,
        recorder: &Recorder,
    ) -> Result<Option<Arc<Program>>, Error> {
        let (session, root) = (recorder.session(), EventPath::root());
        let decided = match intake {
            Intake::Input(run) => return self.take_input(run, by, recorder).await.map(Some),
            Intake::Resume(_) => None,
            Intake::Decision { wait, decision, .. } => Some((wait, decision)),
        };
        let subject = self.subject_of(session, &recorder.state())?;
        let decided = match decided {
            Some((wait, decision)) => {
                Some((self.settled_by(session, &recorder.state(), wait, &decision, by)?, decision))
            }
            None if matches!(recorder.state().status, Status::Done | Status::Partial) => {
                return Ok(None);
            }
            None if recorder.state().length == 1 => {
                let fix = format!("give it one with `{HOST} run --session {session}`");
                return Err(Fault::new(
                    format!("session {session} stopped before it had a message"),
                    fix,
                )
                .into());
            }
            None => None,
        };
        let program = self.program_as_mounted(&subject, recorder).await?;
        let approved = decided.iter().filter(|(_, decision)| decision.runs_the_call());
        if let Some(call) = approved.filter_map(|(wait, _)| wait.question.execution()).next()
            && host_catalog::NativeTool::makes(call)
            && !self.native.iter().any(|tool| *tool.name() == call.tool)
        {
            let message =
                format!("`{}` is a tool of the program that began session {session}", call.tool);
            return Err(Fault::new(message, "answer it in that program").into());
        }
        recorder.stage(&root, EventKind::Resumed)?;
        if let Some((wait, decision)) = decided {
            recorder.stage(&wait.path, EventKind::Decided { by: by.clone(), decision })?;
        }
        Ok(Some(program))
    }

    async fn take_input(
        &self,
        run: Run,
        by: &UserName,
        recorder: &Recorder,
    ) -> Result<Arc<Program>, Error> {
        if let Some(start) = recorder.state().start.as_ref().filter(|start| start.user != *by) {
            let message = format!(
                "session {} is {}'s, and holds their memory",
                recorder.session(),
                start.user
            );
            return Err(Fault::new(message, "begin a session of your own").into());
        }
        let Target { subject, workspace, release, program } =
            self.aim(&run, by, recorder.session(), &recorder.outline()).await?;
        let root = EventPath::root();
        program.check_input(&run.input)?;
        if recorder.state().start.is_none() {
            self.begin(recorder, by, subject, workspace, release)?;
            if !run.earlier.is_empty() {
                recorder.stage(&root, EventKind::Imported(run.earlier))?;
            }
        } else if let Some(workspace) =
            workspace.filter(|now| Some(now) != recorder.state().workspace.as_ref())
        {
            recorder.stage(&root, EventKind::Mounted(workspace))?;
        }
        recorder.stage(&root, EventKind::Input { text: run.input })?;
        Ok(program)
    }

    /// The open question that this decision, from this person, may settle.
    fn settled_by(
        &self,
        session: &SessionId,
        state: &SessionState,
        wait: Option<u64>,
        decision: &Decision,
        by: &UserName,
    ) -> Result<Wait, Fault> {
        let wait = choose_wait(session, state, wait)?;
        if !wait.question.is_settled_by(decision) {
            return Err(Fault::new(
                format!("that is not what session {session} asks"),
                how_to_answer(session, &wait.question),
            ));
        }
        let is_own = state.start.as_ref().is_some_and(|start| start.user == *by);
        if is_own && decision.runs_the_call() && self.needs_second_person(&wait.question) {
            return Err(Fault::new(
                "this call needs a second person's approval",
                "ask an approver",
            ));
        }
        Ok(wait)
    }

    /// Whether the session's own user may not be the one to approve this.
    pub fn needs_second_person(&self, question: &Question) -> bool {
        question
            .execution()
            .is_some_and(|call| self.config.settings.approvals.second_person.contains(&call.tool))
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
        user: &UserName,
        subject: Subject,
        workspace: Option<Workspace>,
        runs_on: Option<ReleaseName>,
    ) -> Result<(), Error> {
        let start = Start {
            set_up: runs_on.is_some().then(|| self.config.queue()),
            runs_on,
            user: user.clone(),
            subject,
            nonce: SessionId::random().to_string(),
            config: self.config.path().map(ToOwned::to_owned),
            config_digest: self.config.digest(),
            release: env!("CARGO_PKG_VERSION").to_owned(),
            workspace,
        };
        Ok(recorder.stage(&EventPath::root(), EventKind::Started(start))?)
    }

    pub(crate) async fn program_as_mounted(
        &self,
        subject: &Subject,
        recorder: &Recorder,
    ) -> Result<Arc<Program>, Error> {
        let SessionState { start, workspace, .. } = recorder.outline();
        self.serving(&self.user, start.as_ref())
            .await?
            .program(subject, &Setting::new(workspace.as_ref()))
            .await
    }

    /// What a session runs, if it exists and belongs to this config.
    pub fn subject_of(&self, session: &SessionId, state: &SessionState) -> Result<Subject, Fault> {
        let start = state.start.as_ref().ok_or_else(|| no_such_session(session))?;
        // Configs share a store by default, and another one's grants are not what was asked for.
        if let Some(own) = start.config.as_deref().filter(|&own| {
            !self.config.is_shared() && own.exists() && Some(own) != self.config.path()
        }) {
            let fix = format!("add --config {}", own.display());
            return Err(Fault::new(format!("session {session} belongs to another config"), fix));
        }
        match &start.subject {
            Subject::Agent(_) | Subject::Graph(_) => Ok(start.subject.clone()),
            Subject::Call(_) => {
                let fix = format!("see what came of it with `{HOST} trace {session}`");
                Err(Fault::new(
                    format!("session {session} is a single call, and cannot go on"),
                    fix,
                ))
            }
        }
    }

    /// All that a new input from this user would run on, if the session can take one.
    pub(crate) async fn aim(
        &self,
        run: &Run,
        user: &UserName,
        session: &SessionId,
        state: &SessionState,
    ) -> Result<Target, Error> {
        let release = self.release_for(user, state.start.as_ref(), run.release.as_ref()).await?;
        let harness = self.on(release.as_ref()).await?;
        let (subject, workspace) = harness.target(run, session, state)?;
        let program = harness.program(&subject, &Setting::new(workspace.as_ref())).await?;
        Ok(Target { subject, workspace, release, program })
    }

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
            Status::Running | Status::Queued if state.length > 1 => {
                let fix =
                    format!("let it finish; if no process runs it, with `{HOST} resume {session}`");
                Err(Fault::new(format!("session {session} is in the middle of a run"), fix))
            }
            Status::Queued
            | Status::Running
            | Status::Done
            | Status::Partial
            | Status::Failed
            | Status::Cancelled => Ok((subject, workspace)),
        }
    }
}

pub(crate) fn choose_wait(
    session: &SessionId,
    state: &SessionState,
    id: Option<u64>,
) -> Result<Wait, Fault> {
    let candidates: Vec<_> =
        state.open_waits().iter().filter(|wait| id.is_none_or(|id| id == wait.id)).collect();
    let choice =
        || format!("name one with --wait: {}", text::list(state.waits.iter().map(|wait| wait.id)));
    match candidates[..] {
        [wait] => Ok(wait.clone()),
        _ if state.open_waits().is_empty() => Err(Fault::new(
            format!("session {session} waits for nothing: it is {}", state.status),
            format!("see what happened with `{HOST} trace {session}`"),
        )),
        [] => Err(Fault::new(format!("session {session} has no such open question"), choice())),
        _ => Err(Fault::new(format!("session {session} has several open questions"), choice())),
    }
}

pub(crate) fn no_such_session(session: &SessionId) -> Fault {
    Fault::new(format!("there is no session {session}"), format!("`{HOST} sessions` lists them"))
}

/// Another request, or a run that has just stopped, holds a session for moments only.
pub async fn patiently<T, Attempt: Future<Output = Result<T, Error>>>(
    mut attempt: impl FnMut() -> Attempt,
) -> Result<T, Error> {
    const PATIENCE: u32 = 100;
    const MOMENT: std::time::Duration = std::time::Duration::from_millis(10);
    for _ in 0..PATIENCE {
        match attempt().await {
            Err(Error::Store(StoreError::Owned(_))) => tokio::time::sleep(MOMENT).await,
            result => return result,
        }
    }
    attempt().await
}
