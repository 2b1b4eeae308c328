//! What stands between the host and one tool or model: a breaker, a rate limit and a cap on
//! concurrency, shared by all sessions of the process.

mod breaker;
mod retry;

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use self::breaker::Breaker;
use crate::Rate;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub rate_limit: Option<Rate>,
    pub max_concurrent: Option<NonZeroU32>,
}

pub struct Guard {
    policy: Policy,
    breaker: Breaker,
    /// Locked while waiting, so that callers are served in order.
    rate: Option<Mutex<DefaultDirectRateLimiter>>,
    slots: Option<Semaphore>,
}

/// The right to make one attempt.
pub struct Pass<'a> {
    breaker: &'a Breaker,
    began: Instant,
    _slot: Option<SemaphorePermit<'a>>,
}

/// What an attempt shows of the tool or model itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It answered, be it with a refusal.
    Up,
    Down,
    /// The caller gave up first.
    Unknown,
}

impl Guard {
    pub fn new(policy: Policy) -> Self {
        let bucket = |Rate { count, per }| {
            let quota = Quota::with_period((per / count.get()).max(Duration::from_nanos(1)))?;
            Some(Mutex::new(RateLimiter::direct(quota.allow_burst(count))))
        };
        Self {
            policy,
            breaker: Breaker::default(),
            rate: policy.rate_limit.and_then(bucket),
            slots: policy.max_concurrent.map(|count| Semaphore::new(count.get() as usize)),
        }
    }

    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// Whether to turn a caller away. After each pause one caller is let through, as a trial.
    pub fn turns_away(&self) -> bool {
        self.breaker.turns_away()
    }

    pub fn is_open(&self) -> bool {
        self.breaker.is_open()
    }

    /// Waits for a turn. `None` if the deadline or a cancellation comes first.
    pub async fn admit(&self, deadline: Instant, cancel: &CancellationToken) -> Option<Pass<'_>> {
        let turn = async {
            let slot = match &self.slots {
                Some(slots) => slots.acquire().await.ok(),
                None => None,
            };
            if let Some(rate) = &self.rate {
                let rate = rate.lock().await;
                while let Err(later) = rate.check() {
                    tokio::time::sleep(later.wait_time_from(rate.clock().now())).await;
                }
            }
            Pass { breaker: &self.breaker, began: Instant::now(), _slot: slot }
        };
        let pass = cancel.run_until_cancelled(timeout_at(deadline, turn)).await?.ok()?;
        (pass.began < deadline).then_some(pass)
    }
}

impl Pass<'_> {
    /// Ends the attempt. True if it is the one that opens the breaker.
    pub fn report(self, health: Health) -> bool {
        match health {
            Health::Up => self.breaker.succeeded(),
            Health::Down => return self.breaker.failed(self.began),
            Health::Unknown => {}
        }
        false
    }
}
