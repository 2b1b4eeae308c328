//! Holds a canary against the live release, and takes it back when it is clearly worse.

use host_core::{ReleaseName, SessionFilter, SessionSummary, Status, StoreError, UserName};
use serde::Serialize;

use super::{Canary, Releases, Rollout};
use crate::Error;

/// Of each side's latest sessions.
const MOST_SESSIONS: u32 = 1000;
const FEWEST_SESSIONS: u32 = 20;
/// The live release's sessions from before the canary make up this number. No more of them count, so that
/// an outage falls on both sides alike.
const BASELINE: usize = 200;
/// For a likelihood-ratio test. It is far above the usual 3.84, because the test is made at every failure.
const CLEAR: f64 = 8.5;

/// Of the sessions that are done, partial or failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Completion {
    pub done: u32,
    pub ended: u32,
}

/// A canary's record beside the live release's.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub canary: Canary,
    pub live: ReleaseName,
    pub of_canary: Completion,
    pub of_live: Completion,
}

impl Completion {
    fn of(sessions: &[SessionSummary]) -> Self {
        let count = |statuses: &[Status]| {
            sessions.iter().filter(|session| statuses.contains(&session.status)).count() as u32
        };
        Self {
            done: count(&[Status::Done]),
            ended: count(&[Status::Done, Status::Partial, Status::Failed]),
        }
    }

    fn rate(self) -> f64 {
        f64::from(self.done) / f64::from(self.ended.max(1))
    }

    fn log_likelihood(self) -> f64 {
        let term = |count: u32| {
            if count == 0 {
                0.0
            } else {
                f64::from(count) * (f64::from(count) / f64::from(self.ended)).ln()
            }
        };
        term(self.done) + term(self.ended - self.done)
    }

    fn is_clearly_below(self, other: Self) -> bool {
        let pooled = Self { done: self.done + other.done, ended: self.ended + other.ended };
        let evidence =
            2.0 * (self.log_likelihood() + other.log_likelihood() - pooled.log_likelihood());
        self.ended >= FEWEST_SESSIONS && self.rate() < other.rate() && evidence > CLEAR
    }
}

impl std::fmt::Display for Completion {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{} of {} done ({:.0}%)",
            self.done,
            host_core::text::count(self.ended as usize, "session"),
            self.rate() * 100.0
        )
    }
}

impl Releases {
    /// `None` where there is no canary.
    pub async fn trial(&self, rollout: &Rollout) -> Result<Option<Trial>, StoreError> {
        let Some((canary, live)) = rollout.canary.clone().zip(rollout.live().cloned()) else {
            return Ok(None);
        };
        let latest = |release: &ReleaseName, since| {
            self.store.sessions(SessionFilter {
                release: Some(release.clone()),
                set_up: Some(self.set_up.clone()),
                since,
                ..SessionFilter::latest(MOST_SESSIONS)
            })
        };
        let (of_canary, mut of_live) =
            (latest(&canary.release, Some(canary.since)).await?, latest(&live, None).await?);
        of_live.truncate(
            of_live.partition_point(|session| session.updated >= canary.since).max(BASELINE),
        );
        Ok(Some(Trial {
            of_canary: Completion::of(&of_canary),
            of_live: Completion::of(&of_live),
            canary,
            live,
        }))
    }

    /// Rolls the canary back if it is clearly worse. `cause` is the release of a run that has fallen short, where that is the occasion.
    pub async fn judge(&self, cause: Option<&ReleaseName>) -> Result<(), Error> {
        let rollout = self.rollout().await?;
        if rollout
            .canary
            .as_ref()
            .is_none_or(|canary| cause.is_some_and(|cause| *cause != canary.release))
        {
            return Ok(());
        }
        let Some(trial) = self
            .trial(&rollout)
            .await?
            .filter(|trial| trial.of_canary.is_clearly_below(trial.of_live))
        else {
            return Ok(());
        };
        let reason = format!(
            "as a canary it had {}, and {} had {}",
            trial.of_canary, trial.live, trial.of_live
        );
        let roll_back = async move |now: &mut Rollout| {
            Ok(if now.canary == Some(trial.canary) { now.roll_back(reason) } else { None })
        };
        self.change(&UserName::host(), roll_back).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many sessions the canary has had when it is rolled back, if it is within `most`. The live
    /// release completes 90%, and has `share` sessions for each of the canary's.
    fn trial(seed: u64, rate: f64, share: usize, most: u32) -> Option<u32> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut live: Vec<_> = (0..BASELINE).map(|_| random.f64() < 0.9).collect();
        let mut canary = Completion::default();
        (1..=most).find(|_| {
            live.extend((0..share).map(|_| random.f64() < 0.9));
            let is_done = random.f64() < rate;
            canary = Completion { done: canary.done + u32::from(is_done), ended: canary.ended + 1 };
            let counted = (live.len() - BASELINE).clamp(BASELINE, MOST_SESSIONS as usize);
            let of_live = || Completion {
                done: live[live.len() - counted..].iter().map(|&done| u32::from(done)).sum(),
                ended: counted as u32,
            };
            !is_done && canary.is_clearly_below(of_live())
        })
    }

    #[test]
    fn a_fall_to_70_percent_is_caught_and_an_equal_release_is_left_alone() {
        for share in [1, 9] {
            let mut caught: Vec<_> =
                (0..100).filter_map(|seed| trial(seed, 0.7, share, 200)).collect();
            caught.sort_unstable();
            let left =
                (0..100).filter(|&seed| trial(seed, 0.9, share, MOST_SESSIONS).is_none()).count();
            println!(
                "1 in {}: {} caught, at a median of {} sessions; {left} left alone",
                share + 1,
                caught.len(),
                caught[50]
            );
            assert!(caught.len() >= 95 && left >= 95);
        }
    }
}
