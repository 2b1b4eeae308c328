//! One request, through retries, the breaker and fallbacks.

use std::num::NonZeroU64;
use std::sync::Arc;

use host_core::{
    Context, Draft, EventKind, Guard, Halt, Health, Incident, Model, ModelError, Price, Request,
    StoreError,
};
use tokio::sync::OnceCell;
use tokio::time::timeout_at;

use crate::translate::Visible;

// The tokens that are set aside for a reply. With fewer left than the first, its length is capped.
const LONG_REPLY: u64 = 4096;
const SHORTEST_REPLY: u64 = 100;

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
    /// In tokens, as the config gives it.
    pub window: Option<NonZeroU64>,
    /// What the server said of that, once asked.
    pub served_window: Arc<OnceCell<Option<u64>>>,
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
        let input = request.bytes().div_ceil(3) as u64;
        let Some(reserved) = ledger.reserve(input + SHORTEST_REPLY, input + LONG_REPLY).await?
        else {
            return Ok((&self.first.name, Err(Halt::OutOfTokens)));
        };
        let cap = u32::try_from(reserved.tokens - input)
            .ok()
            .filter(|tokens| u64::from(*tokens) < LONG_REPLY);
        let (name, replied) =
            self.ask_in_turn(&Request { max_output: cap, ..*request }, audience, context).await?;
        let spent = match &replied {
            Ok(draft) => draft.usage.total(),
            // Nobody says what a reply that was cut short has cost, here or after a crash.
            Err(Halt::Cancelled | Halt::OutOfTime) => reserved.tokens,
            Err(Halt::Model(_) | Halt::OutOfTokens) => 0,
        };
        ledger.settle(reserved, spent).await?;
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

#[derive(Clone, Copy, PartialEq)]
enum Persistence {
    UntilBreakerOpens,
    /// With nothing to fall back on, giving up early would help nobody.
    ToTheEnd,
}

impl Candidate {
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
        // Some servers cut a prompt that is too long, and say nothing.
        let tokens = host_core::Usage::estimate(request.bytes());
        if let Some(window) = self.window.filter(|window| tokens > window.get()) {
            return Ok(Err(Halt::Model(ModelError::Overflow(format!(
                "about {tokens} tokens, of {window}"
            )))));
        }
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
        }
        Ok(replied.map_err(Halt::Model))
    }
}
