//! One request, through retries, the breaker and fallbacks.

use std::num::NonZeroU64;
use std::sync::Arc;

use host_core::{
    Context, Draft, EventKind, Guard, Halt, Health, Incident, Model, ModelError, Price, Request,
    StoreError,
};

use tokio::time::timeout_at;

use crate::translate::Visible;
use crate::window::{ServedWindow, require_fit};

// In tokens. Under a budget, a reply is capped at what was set aside for it.
const LONGEST_REPLY: u64 = 16_384;
const SHORTEST_REPLY: u64 = 100;
/// Nobody says what a reply that was cut short has cost.
const CUT_REPLY: u64 = 4096;

/// A model from the config. Clones share the connections and the guard.
#[derive(Clone)]
pub struct Candidate {
    pub name: String,
    /// What its server calls it.
    pub id: String,
    /// Of the settings that shape its replies.
    pub fingerprint: host_core::Digest,
    pub extra_body: Option<host_core::Digest>,
    pub model: Arc<dyn Model>,
    pub guard: Arc<Guard>,
    pub retries: u32,
    pub price: Price,
    /// The longest reply that its settings ask for, which no request can lower.
    pub own_cap: Option<u64>,
    /// In tokens, as the config gives it.
    pub window: Option<NonZeroU64>,
    pub served_window: Arc<ServedWindow>,
}

/// A model, and those to fall back on, in order.
#[derive(Clone)]
pub struct Route {
    pub first: Candidate,
    pub fallbacks: Vec<Candidate>,
}

/// Whether a person watches the reply arrive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    Watching,
    Nobody,
}

impl Route {
    /// Gives the name of the model that had the last word, too.
    pub(crate) async fn ask(
        &self,
        request: &Request<'_>,
        audience: Audience,
        context: &Context,
    ) -> Result<(&str, Result<Draft, Halt>), StoreError> {
        context.recorder.flush().await?;
        let Some(ledger) = &context.ledger else {
            return self.ask_in_turn(request, audience, context).await;
        };
        let input = most_tokens(request);
        let own_cap =
            self.fallbacks.iter().map(|other| other.own_cap).fold(self.first.own_cap, Ord::max);
        // Less of a small budget, so that requests can still run side by side.
        let longest = (ledger.limit() / 10).clamp(CUT_REPLY, LONGEST_REPLY);
        let (least, most) = own_cap.map_or((SHORTEST_REPLY, longest), |cap| (cap, cap));
        let Some(reserved) = ledger.reserve(input + least, input + most).await? else {
            return Ok((&self.first.name, Err(Halt::OutOfTokens)));
        };
        let cap = u32::try_from(reserved.tokens - input).ok();
        let (name, replied) =
            self.ask_in_turn(&Request { max_output: cap, ..*request }, audience, context).await?;
        let spent = match &replied {
            Ok(draft) => draft.usage.total(),
            Err(Halt::Cancelled | Halt::OutOfTime) => reserved.tokens.min(input + CUT_REPLY),
            Err(Halt::Model(_) | Halt::OutOfTokens) => 0,
        };
        // The reply is paid for either way. Unsettled, it costs what was reserved, as after a crash.
        drop(ledger.settle(reserved, spent).await);
        Ok((name, replied))
    }

    async fn ask_in_turn(
        &self,
        request: &Request<'_>,
        audience: Audience,
        context: &Context,
    ) -> Result<(&str, Result<Draft, Halt>), StoreError> {
        let mut current = &self.first;
        for next in &self.fallbacks {
            let cause = match current.guard.turns_away() {
                true => "its breaker is open".to_owned(),
                false => match current
                    .ask(request, audience, Persistence::UntilBreakerOpens, context)
                    .await?
                {
                    Err(Halt::Model(
                        error @ (ModelError::Unavailable { .. } | ModelError::Loading(_)),
                    )) => error.to_string(),
                    replied => return Ok((&current.name, replied)),
                },
            };
            let (what, to) = (current.label(), next.name.clone());
            context.record(EventKind::Incident(Incident::Fallback { what, to, cause })).await?;
            current = next;
        }
        Ok((&current.name, current.ask(request, audience, Persistence::ToTheEnd, context).await?))
    }
}

/// An estimate that errs high.
fn most_tokens(request: &Request<'_>) -> u64 {
    request.bytes().div_ceil(3) as u64
}

#[derive(Clone, Copy, PartialEq)]
enum Persistence {
    UntilBreakerOpens,
    /// With nothing to fall back on, giving up early would help nobody.
    ToTheEnd,
}

impl Candidate {
    /// The config's, or else the server's.
    pub(crate) async fn window(&self, context: &Context) -> Option<u64> {
        if let Some(window) = self.window {
            return Some(window.get());
        }
        let asking = timeout_at(context.deadline, self.served_window.of(&*self.model));
        context.cancel.run_until_cancelled(asking).await?.ok()?
    }

    fn label(&self) -> String {
        format!("{}{}", host_core::MODEL_LABEL, self.name)
    }

    async fn ask(
        &self,
        request: &Request<'_>,
        audience: Audience,
        persistence: Persistence,
        context: &Context,
    ) -> Result<Result<Draft, Halt>, StoreError> {
        let tokens = host_core::Usage::estimate(request.bytes());
        if let Err(overflow) = require_fit(tokens, self.window.map(u64::from)) {
            return Ok(Err(overflow));
        }
        // A cap that reaches past the window limits nothing, and some servers refuse it.
        let mut max_output = request.max_output;
        if let Some(cap) = max_output
            && let Some(window) = self.window(context).await
            && most_tokens(request) + u64::from(cap) >= window
        {
            max_output = None;
        }
        let request = &Request { max_output, ..*request };
        let (mut failures, mut retries) = (0, 0);
        loop {
            let error = match self.attempt(request, audience, context).await? {
                Err(Halt::Model(error)) => error,
                replied => return Ok(replied),
            };
            let retry_after = match error {
                ModelError::Loading(_) => None,
                ModelError::Unavailable { retry_after, .. } if retries < self.retries => {
                    retries += 1;
                    retry_after
                }
                _ => return Ok(Err(Halt::Model(error))),
            };
            failures += 1;
            let gives_way = persistence == Persistence::UntilBreakerOpens && self.guard.is_open();
            if gives_way
                || !context
                    .back_off(&self.label(), error.to_string(), failures, retry_after)
                    .await?
            {
                return Ok(Err(Halt::Model(error)));
            }
        }
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        audience: Audience,
        context: &Context,
    ) -> Result<Result<Draft, Halt>, StoreError> {
        let given_up =
            || if context.cancel.is_cancelled() { Halt::Cancelled } else { Halt::OutOfTime };
        let Some(pass) = self.guard.admit(context.deadline, &context.cancel).await else {
            return Ok(Err(given_up()));
        };
        let mut visible = Visible::default();
        let mut on_text = |piece: &str| {
            if audience == Audience::Watching {
                visible.push(piece, |shown| context.recorder.observer().text(&context.path, shown));
            }
        };
        let replying = timeout_at(context.deadline, self.model.complete(request, &mut on_text));
        let Some(Ok(mut replied)) = context.cancel.run_until_cancelled(replying).await else {
            return Ok(Err(given_up()));
        };
        let health = match &replied {
            Err(ModelError::Unavailable { .. }) => Health::Down,
            Err(ModelError::Loading(_)) => Health::Unknown,
            Ok(_) | Err(_) => Health::Up,
        };
        if pass.report(health) {
            context
                .record(EventKind::Incident(Incident::BreakerOpened { what: self.label() }))
                .await?;
        }
        if let Ok(draft) = &mut replied {
            draft.usage.cost = self.price.of(draft.usage);
            self.served_window.note_reply();
        }
        Ok(replied.map_err(Halt::Model))
    }
}
