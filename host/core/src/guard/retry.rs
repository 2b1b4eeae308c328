use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Context, EventKind, Incident, StoreError};

const FIRST_WAIT: Duration = Duration::from_millis(400);
const LONGEST_WAIT: Duration = Duration::from_secs(8);

impl Context {
    /// Records that `what` failed for the `failures`th time, and waits before the next attempt.
    /// False, with nothing done, if the wait would not end before the deadline.
    pub async fn back_off(
        &self,
        what: &str,
        cause: String,
        failures: u32,
        retry_after: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let wait = wait(failures, retry_after);
        if wait >= self.deadline.saturating_duration_since(Instant::now()) {
            return Ok(false);
        }
        let wait_ms = wait.as_millis().try_into().unwrap_or(u64::MAX);
        self.record(EventKind::Incident(Incident::Retry { what: what.to_owned(), cause, wait_ms }))
            .await?;
        self.cancel.run_until_cancelled(sleep(wait)).await;
        Ok(true)
    }
}

/// The jitter keeps callers that failed together from coming back together.
fn wait(failures: u32, retry_after: Option<Duration>) -> Duration {
    let doubled = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
    let half = doubled.min(LONGEST_WAIT) / 2;
    retry_after.unwrap_or(half).saturating_add(half.mul_f64(fastrand::f64()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_cap_and_never_undercut_the_servers() {
        for (failures, most) in [(1, 400), (2, 800), (5, 6400), (u32::MAX, 8000)] {
            assert!((most / 2..=most).contains(&wait(failures, None).as_millis()));
        }
        assert!(wait(1, Some(Duration::from_secs(60))) >= Duration::from_secs(60));
    }
}
