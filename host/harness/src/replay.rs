//! Runs a recorded session again, with its journal in place of models, tools and people.

use std::sync::Arc;

use host_core::{Departure, Event, EventKind, Question, Recorder, Status, Tape};
use tokio_util::sync::CancellationToken;

use crate::intake::no_such_session;
use crate::program::Setting;
use crate::{Error, Harness};

impl Harness {
    /// Where this set-up first does something else than the session did, if it does. Call it on a
    /// [`Self::scratch`] harness, which no brake or daily budget reaches.
    pub async fn replay(
        &self,
        session: &host_core::SessionId,
        events: &[Event],
    ) -> Result<Option<Departure>, Error> {
        let first = events.first().ok_or_else(|| no_such_session(session))?;
        let subject = self.subject_of(session, &host_core::SessionState::fold([first.clone()]))?;
        let mut begun = 0;
        while let Some(stretch) = Stretch::after(events, begun) {
            let tape = Arc::new(Tape::new(stretch.events, stretch.is_cut_short()));
            let recorder = Arc::new(Recorder::replaying(
                session.clone(),
                &events[..stretch.start],
                Arc::clone(&tape),
            ));
            let workspace = recorder.state().workspace.clone();
            let (program, mut ending) =
                (self.program(&subject, &Setting::new(workspace.as_ref())).await?, None);
            let never = CancellationToken::new();
            let run = async {
                ending = Some(self.drive(&program, &recorder, &never, never.clone()).await)
            };
            let (departure, ending) = (tape.play(run).await, ending.transpose()?);
            if departure.is_some() {
                return Ok(departure);
            }
            let replayed = ending.map(EventKind::Stopped);
            if !stretch.is_cut_short() && replayed.as_ref() != stretch.end {
                return Ok(Some(Departure {
                    path: Default::default(),
                    recorded: stretch.end.cloned(),
                    replayed,
                }));
            }
            begun = stretch.start + stretch.events.len();
        }
        Ok(None)
    }
}

/// What one process did, from a message, a decision or a resume until it stopped or died.
struct Stretch<'a> {
    start: usize,
    events: &'a [Event],
    /// The event that follows it.
    end: Option<&'a EventKind>,
}

impl<'a> Stretch<'a> {
    fn after(events: &'a [Event], from: usize) -> Option<Self> {
        let start = from + events[from..].iter().position(|event| !is_from_outside(event))?;
        let length = events[start..].iter().take_while(|event| !is_from_outside(event)).count();
        Some(Self {
            start,
            events: &events[start..][..length],
            end: events.get(start + length).map(|event| &event.kind),
        })
    }

    /// A cancel that cuts off a `once` call leaves the session waiting, and what ran beside it unfinished.
    fn is_cut_short(&self) -> bool {
        let is_in_doubt =
            |event: &Event| matches!(event.kind, EventKind::Asked(Question::UnknownOutcome { .. }));
        match self.end {
            Some(EventKind::Stopped(ending)) => {
                ending.status == Status::Cancelled || self.events.iter().any(is_in_doubt)
            }
            _ => true,
        }
    }
}

fn is_from_outside(event: &Event) -> bool {
    event.status().is_some()
        || matches!(
            event.kind,
            EventKind::Decided { .. } | EventKind::Imported(_) | EventKind::Mounted(_)
        )
}
