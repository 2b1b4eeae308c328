//! Which release each user's new sessions begin on.

use std::collections::BTreeMap;

use host_core::{Act, Digest, ReleaseName, UserName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The live release, the way back from it, and any canary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// Each release that has been live and was not rolled back. The last is live now.
    history: Vec<ReleaseName>,
    pub canary: Option<Canary>,
    /// Why a release was rolled back, or was let through with a drop.
    notes: BTreeMap<ReleaseName, String>,
}

const ROLLED_BACK: &str = "rolled back: ";

/// A release that only some users get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub release: ReleaseName,
    pub users: Vec<UserName>,
    /// Of the other users.
    pub percent: u8,
    pub since: Timestamp,
}

impl Canary {
    /// A user stays on it, also when the percentage grows.
    fn takes(&self, user: &UserName) -> bool {
        let lot = Digest::of(format!("{}\n{user}", self.release)).number() % 100;
        lot < self.percent.into() || self.users.contains(user)
    }
}

impl std::fmt::Display for Canary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let share = (self.percent > 0).then(|| format!("{}% of users", self.percent));
        formatter.write_str(&host_core::text::list(
            self.users.iter().map(UserName::to_string).chain(share),
        ))
    }
}

impl Rollout {
    pub fn live(&self) -> Option<&ReleaseName> {
        self.history.last()
    }

    /// The release that this user's new sessions begin on.
    pub fn for_user(&self, user: &UserName) -> Option<&ReleaseName> {
        self.canary
            .as_ref()
            .filter(|canary| canary.takes(user))
            .map(|canary| &canary.release)
            .or(self.live())
    }

    /// Why it was rolled back, or was let through with a drop.
    pub fn note(&self, release: &ReleaseName) -> Option<&str> {
        self.notes.get(release).map(String::as_str)
    }

    /// Notes that it has passed the gates, with the reason for any drop that was let through.
    pub fn admit(&mut self, release: &ReleaseName, accepted_drop: Option<&str>) {
        self.notes.remove(release);
        self.notes.extend(
            accepted_drop.map(|reason| (release.clone(), format!("a drop was accepted: {reason}"))),
        );
    }

    /// Why it was rolled back, if it was since its last promotion.
    pub fn objection(&self, release: &ReleaseName) -> Option<&str> {
        self.notes.get(release)?.strip_prefix(ROLLED_BACK)
    }

    /// Leaves the live release out of the way back. False if it is the last.
    pub fn skip(&mut self) -> bool {
        self.history.len() > 1 && self.history.pop().is_some()
    }

    /// It ends any canary, which would have been compared with another release than this.
    pub fn make_live(&mut self, release: ReleaseName) {
        self.canary = None;
        self.history.push(release);
    }

    /// Takes back the canary, or else the live release. `None` where there is nothing to go back to.
    pub fn roll_back(&mut self, reason: String) -> Option<Act> {
        let name = match self.canary.take() {
            Some(canary) => canary.release,
            None if self.history.len() > 1 => self.history.pop()?,
            None => return None,
        };
        self.notes.insert(name.clone(), format!("{ROLLED_BACK}{reason}"));
        Some(Act::RolledBack { name, reason })
    }
}
