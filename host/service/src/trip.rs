//! Sets the brake on an agent whose runs keep failing.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use host_core::{Status, UserName};
use host_harness::{Braked, Error, Harness};
use serde_json::json;

use crate::{Service, log};

/// Whether each of an agent's latest runs was done.
#[derive(Default)]
pub(crate) struct Trip(Mutex<HashMap<String, VecDeque<bool>>>);

impl Trip {
    /// The agent's success rate, if a full window of runs has it below `least`. The count then begins anew.
    fn add(&self, agent: &str, is_done: bool, window: usize, least: f64) -> Option<f64> {
        let mut agents = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let runs = agents.entry(agent.to_owned()).or_default();
        runs.push_front(is_done);
        runs.truncate(window);
        let rate = runs.iter().filter(|is_done| **is_done).count() as f64 / window as f64;
        (runs.len() == window && rate < least).then(|| runs.clear()).map(|()| rate)
    }
}

impl Service {
    /// A run that stops at a limit does not count, since any user can cause one.
    pub(crate) async fn judge(
        &self,
        harness: &Harness,
        agent: String,
        status: Status,
    ) -> Result<(), Error> {
        let settings = &harness.config().settings.brake;
        if matches!(status, Status::Done | Status::Failed)
            && let Some(rate) = self.trip.add(
                &agent,
                status == Status::Done,
                settings.window.get(),
                settings.min_success_rate.0,
            )
        {
            log("error", "the brake has tripped", json!({"agent": agent, "success_rate": rate}));
            harness.brake(Braked::Agent(agent), None, &UserName::host()).await?;
        }
        Ok(())
    }
}
