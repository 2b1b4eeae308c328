use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// This many attempts that fail in a row open the breaker.
const MOST_FAILURES: u32 = 5;

const PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    failures: u32,
    last_success: Option<Instant>,
    open_until: Option<Instant>,
}

impl Breaker {
    pub(super) fn is_open(&self) -> bool {
        self.lock().open_until.is_some()
    }

    pub(super) fn turns_away(&self) -> bool {
        let mut state = self.lock();
        let Some(until) = &mut state.open_until else {
            return false;
        };
        let is_paused = Instant::now() < *until;
        if !is_paused {
            *until = Instant::now() + PAUSE;
        }
        is_paused
    }

    pub(super) fn succeeded(&self) {
        *self.lock() = State { last_success: Some(Instant::now()), ..State::default() };
    }

    /// True if this opens it.
    pub(super) fn failed(&self, began: Instant) -> bool {
        let mut state = self.lock();
        // Attempts that hang time out together, long after others have shown the service to be up.
        if state.last_success.is_some_and(|success| success > began) {
            return false;
        }
        state.failures = state.failures.saturating_add(1);
        state.failures >= MOST_FAILURES
            && state.open_until.replace(Instant::now() + PAUSE).is_none()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_opens_lets_one_trial_through_and_closes() {
        let breaker = Breaker::default();
        let opened: Vec<_> = (0..6).map(|_| breaker.failed(Instant::now())).collect();
        assert_eq!(opened, [false, false, false, false, true, false]);
        assert!(breaker.turns_away());
        advance(PAUSE).await;
        assert_eq!([breaker.turns_away(), breaker.turns_away()], [false, true]);
        breaker.succeeded();
        assert!(!breaker.turns_away());
    }

    #[tokio::test(start_paused = true)]
    async fn failures_that_began_before_a_success_do_not_count() {
        let (breaker, began) = (Breaker::default(), Instant::now());
        advance(Duration::from_secs(1)).await;
        breaker.succeeded();
        assert!((0..100).all(|_| !breaker.failed(began)));
    }
}
