//! Failures, retries and cost by node and by model, from the journal.

use std::collections::BTreeMap;

use host_core::{Event, EventKind, Incident, Subject, Usage};
use host_harness::{Error, Harness};
use serde::Serialize;

/// How many of the latest sessions are read, unless the operator says otherwise.
pub const SESSIONS: u32 = 1000;

/// Fewer replies than this say too little of a model.
const ENOUGH_REPLIES: u64 = 20;

/// A node moves up where this share of a model's replies cannot be used, and could move down below the other.
const TOO_MANY: f64 = 0.2;
const NEXT_TO_NONE: f64 = 0.02;

#[derive(Default, Serialize)]
pub struct Stats {
    pub sessions: usize,
    /// An agent, or a graph's node by the names that lead to it.
    pub nodes: BTreeMap<String, Tally>,
    pub models: BTreeMap<String, Tally>,
    pub advice: Vec<String>,
    pub canary: Option<host_harness::Trial>,
    /// Each node's replies from each model.
    #[serde(skip)]
    pairs: BTreeMap<(String, String), Tally>,
}

/// For a model, a run is a reply.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub runs: u64,
    pub failures: u64,
    /// Requests to models and calls to tools, and those of them that had to be made again.
    pub attempts: u64,
    pub retries: u64,
    pub usage: Usage,
}

impl Tally {
    pub fn failure_rate(&self) -> f64 {
        self.failures as f64 / self.runs.max(1) as f64
    }

    pub fn retry_rate(&self) -> f64 {
        self.retries as f64 / self.attempts.max(1) as f64
    }

    fn attempt(&mut self, is_repeated: bool) {
        self.attempts += 1;
        self.retries += u64::from(is_repeated);
    }

    fn count(&mut self, has_failed: bool) {
        self.runs += 1;
        self.failures += u64::from(has_failed);
    }
}

/// Of the `limit` sessions that changed last.
pub async fn gather(harness: &Harness, limit: u32) -> Result<Stats, Error> {
    let (store, mut stats) = (harness.store().await?, Stats::default());
    for session in store.sessions(host_core::SessionFilter::latest(limit)).await? {
        let events = store.events(&session.session, 0).await?;
        let Some(EventKind::Started(start)) = events.first().map(|event| &event.kind) else {
            continue;
        };
        let agent =
            if let Subject::Agent(_) = start.subject { Some(&session.subject) } else { None };
        events.iter().for_each(|event| stats.add(agent, event));
        stats.sessions += 1;
    }
    stats.advice = stats
        .pairs
        .iter()
        .filter_map(|((node, model), tally)| stats.advise(harness, node, model, tally))
        .collect();
    let releases = harness.releases().await?;
    stats.canary = releases.trial(&releases.rollout().await?).await?;
    Ok(stats)
}

impl Stats {
    fn add(&mut self, agent: Option<&String>, event: &Event) {
        let left = if let EventKind::Transition(transition) = &event.kind {
            Some(transition.node.as_str())
        } else {
            None
        };
        let name = agent
            .map(String::as_str)
            .into_iter()
            .chain(event.path.scope_names())
            .chain(left)
            .collect::<Vec<_>>()
            .join("/");
        let mut node = self.nodes.remove(&name);
        let (usage, is_rejected) =
            (event.kind.usage(), matches!(event.kind, EventKind::Rejected { .. }));
        match &event.kind {
            EventKind::Transition(transition) => node
                .get_or_insert_default()
                .count(transition.error.as_deref().is_some_and(|kind| kind != "no_match")),
            EventKind::Stopped(ending)
                if agent.is_some() && ending.status != host_core::Status::Waiting =>
            {
                node.get_or_insert_default().count(ending.status != host_core::Status::Done);
            }
            EventKind::Replied { model, .. } | EventKind::Rejected { model, .. } => {
                let tally = self.models.entry(model.clone()).or_default();
                tally.count(is_rejected);
                tally.usage += usage;
                tally.attempt(false);
                node.get_or_insert_default().attempt(is_rejected);
                self.pairs.entry((name.clone(), model.clone())).or_default().count(is_rejected);
            }
            EventKind::Summarised { model, .. } if !model.is_empty() => {
                self.models.entry(model.clone()).or_default().usage += usage
            }
            EventKind::Finished { .. } => node.get_or_insert_default().attempt(false),
            EventKind::Incident(Incident::Retry { what, .. }) => {
                node.get_or_insert_default().attempt(true);
                if let Some(model) = what.strip_prefix(host_core::MODEL_LABEL) {
                    self.models.entry(model.to_owned()).or_default().attempt(true);
                }
            }
            _ => {}
        }
        if let Some(mut node) = node.filter(|_| !name.is_empty()) {
            node.usage += usage;
            self.nodes.insert(name, node);
        }
    }

    fn advise(&self, harness: &Harness, node: &str, model: &str, tally: &Tally) -> Option<String> {
        let tier =
            harness.model_settings(model).ok()?.tier.filter(|_| tally.runs >= ENOUGH_REPLIES)?;
        let (tiers, share) =
            (harness.tiers(), format!("{} of {} replies from {model}", tally.failures, tally.runs));
        if tally.failure_rate() >= TOO_MANY {
            let (_, above) = tiers.iter().find(|(other, _)| *other > tier)?;
            return Some(format!("{node} should move up to {above}: {share} failed their check"));
        }
        let (_, below) = tiers.iter().rfind(|(other, _)| *other < tier)?;
        let has_failed_there = self
            .pairs
            .get(&(node.to_owned(), (*below).to_owned()))
            .is_some_and(|there| there.failures > 0);
        (tally.failure_rate() < NEXT_TO_NONE && !has_failed_there)
            .then(|| format!("{node} could move down to {below}: {share} failed their check"))
    }
}
