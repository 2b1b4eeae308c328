//! How a loop or a graph reaches tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Effect, EventKind, EventPath, Json, Outcome, Question, Recorder, StoreError, ToolName,
    ToolSpec, UserName, Wait,
};

#[async_trait]
pub trait Tools: Send + Sync {
    /// The tools on offer, in a fixed order.
    fn specs(&self) -> &[Arc<ToolSpec>];

    /// Takes the call at `context.path` as far as it can go, and records its outcome there as
    /// [`EventKind::Finished`]. Asked again for the same path, it goes on from what is recorded.
    async fn call(
        &self,
        tool: &ToolName,
        arguments: &Json,
        context: &Context,
    ) -> Result<Called, StoreError>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Called {
    Finished(Outcome),
    /// A person must answer first.
    Waiting,
    /// The run was cancelled, and the call can safely be made again.
    Cancelled,
    /// See [`crate::Worked::Blocked`].
    Blocked(String),
}

/// Where a piece of work stands in its session, and the limits that it inherits.
#[derive(Clone)]
pub struct Context {
    pub recorder: Arc<Recorder>,
    pub path: EventPath,
    pub user: UserName,
    pub deadline: Instant,
    pub budget: Budget,
    pub ledger: Option<Arc<dyn Ledger>>,
    pub cancel: CancellationToken,
    /// Like `cancel`, except that what is under way may finish.
    pub pause: CancellationToken,
    /// The strongest effect that a call made from here may have.
    pub ceiling: Effect,
}

impl Context {
    /// At the root of a session, with no limits yet.
    pub fn unlimited(recorder: Arc<Recorder>, user: UserName, cancel: CancellationToken) -> Self {
        let (deadline, budget) = (Instant::now() + crate::Span::LONGEST.0, Budget::new(u64::MAX));
        Self {
            recorder,
            path: EventPath::root(),
            user,
            deadline,
            budget,
            ledger: None,
            cancel,
            pause: CancellationToken::new(),
            ceiling: Effect::Once,
        }
    }

    /// Whether nothing more is to begin.
    pub fn is_interrupted(&self) -> bool {
        self.cancel.is_cancelled() || self.pause.is_cancelled()
    }

    /// Whether the deadline has passed. That it has is recorded, since the work then takes another way.
    pub fn is_out_of_time(&self) -> Result<bool, StoreError> {
        let has_passed = match self.recorder.tape() {
            Some(tape) => tape.due(&self.path) == Some(EventKind::OutOfTime),
            None => Instant::now() >= self.deadline,
        };
        if has_passed { self.stage(EventKind::OutOfTime).map(|()| true) } else { Ok(false) }
    }

    /// The same limits, for work at another path.
    pub fn at(&self, path: EventPath) -> Self {
        Self { path, ..self.clone() }
    }

    pub async fn record(&self, kind: EventKind) -> Result<(), StoreError> {
        self.stage(kind)?;
        self.recorder.flush().await
    }

    /// See [`Recorder::stage`].
    pub fn stage(&self, kind: EventKind) -> Result<(), StoreError> {
        self.budget.spend(kind.usage().total());
        self.recorder.stage(&self.path, kind)
    }

    /// Puts a question to a person, unless it is open already.
    pub async fn ask(&self, question: Question) -> Result<(), StoreError> {
        let is_it = |wait: &Wait| wait.path == self.path && wait.question == question;
        let is_open = self.recorder.state().waits.iter().any(is_it);
        if is_open { Ok(()) } else { self.record(EventKind::Asked(question)).await }
    }

    /// The same, but ending by `deadline` at the latest.
    pub fn until(&self, deadline: Instant) -> Self {
        Self { deadline: self.deadline.min(deadline), ..self.clone() }
    }
}

/// Tokens that many sessions draw on, and so must be set aside before they are spent.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// How many there are when none is spent.
    fn limit(&self) -> u64;

    /// As many as are left, up to `most`. `None` if that is under `least`.
    async fn reserve(&self, least: u64, most: u64) -> Result<Option<Reserved>, StoreError>;

    async fn settle(&self, reserved: Reserved, spent: u64) -> Result<(), StoreError>;
}

#[derive(Clone, Copy)]
pub struct Reserved {
    pub day: i64,
    pub tokens: u64,
}

/// The tokens that a run, with everything nested in it, may still spend.
#[derive(Clone, Debug)]
pub struct Budget(Arc<[Arc<AtomicU64>]>);

impl Budget {
    pub fn new(tokens: u64) -> Self {
        Self([AtomicU64::new(tokens).into()].into())
    }

    /// At most `tokens` of this one. What is spent there is spent here too.
    pub fn share(&self, tokens: u64) -> Self {
        Self(self.0.iter().cloned().chain([AtomicU64::new(tokens).into()]).collect())
    }

    pub fn left(&self) -> u64 {
        self.0.iter().map(|left| left.load(Ordering::Relaxed)).min().unwrap_or(0)
    }

    fn spend(&self, tokens: u64) {
        for left in self.0.iter() {
            left.update(Ordering::Relaxed, Ordering::Relaxed, |left| left.saturating_sub(tokens));
        }
    }
}
