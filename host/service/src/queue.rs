//! Which session runs next. The store is the queue that lasts: this holds only its ids.

use std::collections::{HashMap, HashSet, VecDeque};

use host_core::{SessionId, UserName};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Job {
    pub(crate) session: SessionId,
    pub(crate) user: UserName,
}

#[derive(Default)]
pub(crate) struct Queue {
    lanes: HashMap<UserName, Lane>,
    /// How many jobs each session has, in any of these places.
    known: HashMap<SessionId, u32>,
    /// Those that wait for a brake to be released, or for the config to be mended.
    parked: Vec<Job>,
    turns: u64,
    pub(crate) running: usize,
    /// With those that are being accepted, and those that are parked.
    pub(crate) queued: usize,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<SessionId>,
    queued: usize,
    running: usize,
    last_turn: u64,
}

impl Queue {
    pub(crate) fn queued_by(&self, user: &UserName) -> usize {
        self.lanes.get(user).map_or(0, |lane| lane.queued)
    }

    pub(crate) fn is_running_for(&self, user: &UserName) -> bool {
        self.lanes.get(user).is_some_and(|lane| lane.running > 0)
    }

    pub(crate) fn knows(&self, session: &SessionId) -> bool {
        self.known.contains_key(session)
    }

    /// Holds a place, until [`Self::leave`].
    pub(crate) fn enter(&mut self, user: &UserName) {
        self.lanes.entry(user.clone()).or_default().queued += 1;
        self.queued += 1;
    }

    pub(crate) fn leave(&mut self, user: &UserName) {
        self.queued -= 1;
        self.change_lane(user, |lane| lane.queued -= 1);
    }

    pub(crate) fn push(&mut self, job: Job) {
        self.add(&job);
        self.lanes.entry(job.user).or_default().waiting.push_back(job.session);
    }

    pub(crate) fn park(&mut self, job: Job) {
        self.add(&job);
        self.parked.push(job);
    }

    pub(crate) fn unpark(&mut self) {
        for job in std::mem::take(&mut self.parked) {
            self.lanes.entry(job.user).or_default().waiting.push_back(job.session);
        }
    }

    /// The oldest job of the user who has the fewest running. An eighth of the workers is never one user's.
    pub(crate) fn next(&mut self, workers: usize) -> Option<Job> {
        let is_ready = |lane: &Lane| {
            self.running < workers
                && !lane.waiting.is_empty()
                && lane.running < workers - workers / 8
        };
        let (user, lane) = self
            .lanes
            .iter_mut()
            .filter(|(_, lane)| is_ready(lane))
            .min_by_key(|(_, lane)| (lane.running, lane.last_turn))?;
        let job = Job { session: lane.waiting.pop_front()?, user: user.clone() };
        self.turns += 1;
        (lane.running, lane.last_turn) = (lane.running + 1, self.turns);
        self.running += 1;
        self.leave(&job.user);
        Some(job)
    }

    pub(crate) fn finish(&mut self, job: &Job) {
        self.running -= 1;
        self.change_lane(&job.user, |lane| lane.running -= 1);
        self.forget(job);
    }

    /// The sessions that have a place, and do not run.
    pub(crate) fn waiting(&self) -> HashSet<SessionId> {
        self.lanes
            .values()
            .flat_map(|lane| &lane.waiting)
            .chain(self.parked.iter().map(|job| &job.session))
            .cloned()
            .collect()
    }

    /// Gives up the places of sessions that will not run here.
    pub(crate) fn withdraw(&mut self, sessions: &HashSet<SessionId>) {
        let mut jobs: Vec<_> =
            self.parked.extract_if(.., |job| sessions.contains(&job.session)).collect();
        for (user, lane) in &mut self.lanes {
            let gone = lane.waiting.iter().filter(|session| sessions.contains(*session));
            jobs.extend(gone.map(|session| Job { session: session.clone(), user: user.clone() }));
            lane.waiting.retain(|session| !sessions.contains(session));
        }
        for job in jobs {
            self.leave(&job.user);
            self.forget(&job);
        }
    }

    fn forget(&mut self, job: &Job) {
        if let Some(count @ 2..) = self.known.remove(&job.session) {
            self.known.insert(job.session.clone(), count - 1);
        }
    }

    fn add(&mut self, job: &Job) {
        self.enter(&job.user);
        *self.known.entry(job.session.clone()).or_default() += 1;
    }

    fn change_lane(&mut self, user: &UserName, change: impl FnOnce(&mut Lane)) {
        let Some(lane) = self.lanes.get_mut(user) else { return };
        change(lane);
        if lane.queued + lane.running == 0 {
            self.lanes.remove(user);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_take_turns_and_none_has_every_worker() {
        let (mut queue, job) = (Queue::default(), |user: &str| Job {
            session: SessionId::random(),
            user: user.parse().unwrap(),
        });
        (0..100).for_each(|_| queue.push(job("many")));
        let running: Vec<_> = std::iter::from_fn(|| queue.next(8)).collect();
        assert_eq!(running.len(), 7);

        (0..2).for_each(|_| queue.push(job("few")));
        queue.finish(&running[0]);
        let users: Vec<_> =
            std::iter::from_fn(|| queue.next(8)).map(|job| job.user.to_string()).collect();
        assert_eq!((users, queue.queued), (vec!["few".to_owned(); 2], 93));
    }
}
