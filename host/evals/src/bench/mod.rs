//! Where cases run, one at a time: a set-up whose every grant leads to scratch or to the case's canned replies.

mod canned;
mod scratch;

use std::sync::Arc;

use host_core::{Decision, Event, Question, SessionId, Status, UserName};
use host_harness::{Error, Harness, Intake, Report, Run, Watch};

use self::canned::Canned;
pub(crate) use self::scratch::Scratch;
use crate::Suite;
use crate::suite::case::Case;

pub(crate) struct Bench<'a> {
    /// On a scratch store.
    base: &'a Harness,
    suite: &'a Suite,
    pub(crate) harness: Harness,
    pub(crate) scratch: Scratch,
    canned: Arc<Canned>,
}

/// What came of one run of a case.
pub(crate) struct Played {
    pub(crate) report: Report,
    pub(crate) events: Vec<Event>,
    /// What the run asked for that the case does not have.
    pub(crate) lacking: Vec<String>,
}

impl<'a> Bench<'a> {
    pub(crate) async fn new(base: &'a Harness, suite: &'a Suite) -> Result<Self, Error> {
        let (scratch, canned) =
            (Scratch::new(&base.config().settings)?, Arc::new(Canned::default()));
        let harness = base.rehearsing(scratch.settings.clone(), canned.clone()).await?;
        Ok(Self { base, suite, harness, scratch, canned })
    }

    /// A case's first message, or its fault if nothing could run it.
    pub(crate) fn opening(&self, case: &Case) -> Result<Run, Error> {
        let graph = |name: &String| {
            self.harness
                .config()
                .graph_named(name)
                .unwrap_or_else(|_| self.suite.source.resolve(name.as_ref()))
        };
        Ok(Run {
            input: case.messages().next().unwrap_or_default().to_owned(),
            session: Some(SessionId::random()),
            agent: case.agent.clone(),
            graph: case.graph.as_ref().map(graph),
            workspace: self
                .scratch
                .workspace(case)
                .map(|(folder, access)| self.harness.workspace(&folder, access))
                .transpose()?,
            ..Run::default()
        })
    }

    /// Each run has a user of its own, and so shares no memory, cache or key-value data with another.
    pub(crate) async fn play(&mut self, case: &Case, watch: &Watch) -> Result<Played, Error> {
        // An index takes its folder as unchanged for a moment, which one that is opened anew does not.
        if self.scratch.fill(case, &self.suite.source)? && !self.scratch.settings.indexes.is_empty()
        {
            self.harness =
                self.base.rehearsing(self.scratch.settings.clone(), self.canned.clone()).await?;
        }
        self.canned.load(case);
        let (opening, user) = (self.opening(case)?, UserName::stranger());
        for (key, value) in &case.memory {
            if !self.harness.memory().await?.set(&user, key, Some(&value.0)).await? {
                self.canned.lacks(format!("room in memory for `{key}`"));
            }
        }
        let go_on = async |intake| self.harness.go_on(intake, &user, watch.clone()).await;
        let (mut report, mut turns, mut answers) = (
            go_on(Intake::Input(opening.clone())).await?,
            case.messages().skip(1),
            case.answers.iter(),
        );
        loop {
            let intake = match (report.status, report.waits.first()) {
                (Status::Waiting, Some(wait)) => {
                    let decision = match &wait.question {
                        Question::Approval { execution } if case.denies(&execution.tool) => {
                            Decision::Denied { reason: None }
                        }
                        Question::Approval { .. } => Decision::Approved,
                        question => {
                            match answers.next().map(|typed| question.read_answer(&typed.0)) {
                                Some(Ok(decision)) => decision,
                                Some(Err(why)) => {
                                    break self.canned.lacks(format!("an answer that fits: {why}"));
                                }
                                None => break,
                            }
                        }
                    };
                    // The second person, where one is needed.
                    let intake = Intake::Decision {
                        session: report.session.clone(),
                        wait: Some(wait.id),
                        decision,
                    };
                    report = self.harness.go_on(intake, &UserName::host(), watch.clone()).await?;
                    continue;
                }
                (Status::Done, _) if let Some(turn) = turns.next() => {
                    Intake::Input(Run { input: turn.to_owned(), ..opening.clone() })
                }
                _ => break,
            };
            report = go_on(intake).await?;
        }
        let events = self.harness.events(&report.session).await?;
        self.scratch.note(&events);
        Ok(Played { report, events, lacking: self.canned.lacking() })
    }
}
