//! Runs a session that has been set going, now or from a queue.

use std::sync::Arc;

use host_core::{
    Budget, Context, Ending, EventKind, EventPath, HOST, Json, Observer, Receipt, Recorder,
    SessionId, Spent, Status, StoreError, UserName, text,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::intake::Intake;
use crate::ledger::DailyLedger;
use crate::program::Program;
use crate::{Error, Harness, Report, Watch, equipment};

/// What came of a session in the queue.
pub enum Dequeued {
    Here(Box<Report>),
    /// Another has it, or has had it.
    Elsewhere,
    /// It is left for a node that has these pins and grants.
    Lacking(Vec<String>),
}

impl Harness {
    /// Takes the intake into the journal, for good, and leaves the session for [`Self::work`]. A
    /// receipt that the session has seen before changes nothing.
    pub async fn accept(
        &self,
        intake: Intake,
        by: &UserName,
        receipt: Option<Receipt>,
        observer: Arc<dyn Observer>,
    ) -> Result<Report, Error> {
        let (recorder, root) = (
            self.claim(intake.session(), &Watch { observer, ..Watch::default() }).await?,
            EventPath::root(),
        );
        let is_repeat = receipt
            .as_ref()
            .is_some_and(|receipt| recorder.state().receipt(&receipt.key).is_some());
        if !is_repeat && let Some(program) = self.take(intake, by, &recorder).await? {
            recorder
                .record(
                    &root,
                    EventKind::Queued {
                        queue: self.config.queue(),
                        receipt,
                        needs: self.needs(&program),
                    },
                )
                .await?;
        }
        Ok(Report::of(recorder.session(), &recorder.state()))
    }

    /// Runs an accepted session. One that is paused, braked or cancelled goes back into the queue,
    /// unless it `is_given_up` by then. A pause lets each call under way finish.
    pub async fn work(
        &self,
        session: &SessionId,
        watch: Watch,
        pause: CancellationToken,
        is_given_up: impl Fn() -> bool,
    ) -> Result<Dequeued, Error> {
        let (recorder, root) = match self.claim(session.clone(), &watch).await {
            Err(Error::Store(StoreError::Owned(_))) => return Ok(Dequeued::Elsewhere),
            claimed => (claimed?, EventPath::root()),
        };
        if !matches!(recorder.state().status, Status::Queued | Status::Running) {
            return Ok(Dequeued::Elsewhere);
        }
        let queued = |needs| EventKind::Queued { queue: self.config.queue(), receipt: None, needs };
        let subject = self.subject_of(session, &recorder.state());
        let program = match async { self.program_as_mounted(&subject?, &recorder).await }.await {
            Err(error @ Error::Store(_)) => return Err(error),
            program => program,
        };
        if let Some(needed) = equipment::needed(&recorder) {
            match (self.lacking(&needed), &program) {
                (lacking, _) if !lacking.is_empty() => return Ok(Dequeued::Lacking(lacking)),
                (_, Ok(program)) if program.equipment != needed => {
                    recorder.stage(&root, queued(self.needs(program)))?
                }
                _ => {}
            }
        }
        recorder.stage(&root, EventKind::Resumed)?;
        let ending = match program {
            Ok(program) => self.drive(&program, &recorder, &watch.cancel, pause).await?,
            Err(error) => Ending::without_answer(Status::Failed, text::with_causes(&error)),
        };
        let event = match ending.status == Status::Cancelled && !is_given_up() {
            true => queued(Json::null()),
            false => EventKind::Stopped(ending),
        };
        recorder.record(&root, event).await?;
        self.judge_release(&recorder).await;
        Ok(Dequeued::Here(Report::of(session, &recorder.state()).into()))
    }

    pub(crate) async fn drive(
        &self,
        program: &Program,
        recorder: &Arc<Recorder>,
        cancel: &CancellationToken,
        pause: CancellationToken,
    ) -> Result<Ending, StoreError> {
        let ((max_tokens, max_time), budgets) =
            (program.allowance(), &self.config.settings.budgets);
        let (Spent { tokens, time }, usage, user) = {
            let state = recorder.state();
            (
                state.this_run,
                state.usage,
                state.start.as_ref().map_or(&self.user, |start| &start.user).clone(),
            )
        };
        let of_session = budgets
            .session_tokens
            .map_or(u64::MAX, |most| most.get().saturating_sub(usage.total()));
        let store = self.store().await?;
        let context = Context {
            deadline: Instant::now() + max_time.saturating_sub(time),
            budget: Budget::new(max_tokens.saturating_sub(tokens).min(of_session)),
            ledger: budgets.daily_tokens.map(|limit| {
                Arc::new(DailyLedger { store: Arc::clone(store), user: user.clone(), limit }) as _
            }),
            pause,
            ..Context::unlimited(Arc::clone(recorder), user, cancel.clone())
        };
        let ending = program.run(&context).await?;
        let is_braked = ending.status == Status::Cancelled && !context.is_interrupted();
        Ok(if is_braked {
            Ending::without_answer(
                Status::Cancelled,
                format!("a brake is on; `{HOST} brake list` shows it"),
            )
        } else {
            ending
        })
    }
}
