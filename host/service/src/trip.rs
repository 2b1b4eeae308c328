//! Sets the brake on an agent whose runs keep failing.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use host_core::{SessionFilter, Status, UserName};
use host_harness::{Braked, Error, Harness};
use serde_json::json;

use crate::{Service, log};

/// A host has one user if this many of its latest sessions are theirs.
const RECENT: u32 = 1000;

/// Whose run it was, and whether it was done.
type Runs = VecDeque<(UserName, bool)>;

/// Each agent's latest runs.
#[derive(Default)]
pub(crate) struct Trip(Mutex<HashMap<String, Runs>>);

impl Trip {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Runs>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The agent's runs, if a full window of them has a success rate below `least`.
    fn add(&self, agent: &str, run: (UserName, bool), window: usize, least: f64) -> Option<Runs> {
        let mut agents = self.lock();
        let runs = agents.entry(agent.to_owned()).or_default();
        runs.push_front(run);
        runs.truncate(window);
        (runs.len() == window && success_rate(runs.iter())? < least).then(|| runs.clone())
    }
}

fn success_rate<'a>(runs: impl Iterator<Item = &'a (UserName, bool)>) -> Option<f64> {
    let (done, all) =
        runs.fold((0, 0), |(done, all), (_, is_done)| (done + u32::from(*is_done), all + 1));
    (all > 0).then(|| f64::from(done) / f64::from(all))
}

impl Service {
    /// Any user can make their own runs fail or meet a limit, so no one of several can stop an agent for all.
    pub(crate) async fn judge(
        &self,
        harness: &Harness,
        agent: String,
        user: &UserName,
        status: Status,
    ) -> Result<(), Error> {
        let settings = &harness.config().settings.brake;
        let (run, least) = ((user.clone(), status == Status::Done), settings.min_success_rate.0);
        let counts = matches!(status, Status::Done | Status::Failed);
        let Some(runs) =
            counts.then(|| self.trip.add(&agent, run, settings.window.get(), least)).flatten()
        else {
            return Ok(());
        };
        let failures = |user: &&UserName| {
            runs.iter().filter(|(own, is_done)| own == *user && !is_done).count()
        };
        let worst = runs.iter().map(|(user, _)| user).max_by_key(failures);
        let trips = match success_rate(runs.iter().filter(|(user, _)| Some(user) != worst)) {
            Some(of_the_others) => of_the_others < least,
            None => self
                .store
                .sessions(SessionFilter::latest(RECENT))
                .await?
                .iter()
                .all(|session| session.user == *user),
        };
        if trips && self.trip.lock().remove(&agent).is_some() {
            log(
                "error",
                "the brake has tripped",
                json!({"agent": agent, "success_rate": success_rate(runs.iter())}),
            );
            harness.brake(Braked::Agent(agent), None, &UserName::host()).await?;
        }
        Ok(())
    }
}
