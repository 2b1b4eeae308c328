//! The operator's settings for single tools and models, joined with what the process has seen of them.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};

use host_catalog::Tool;
use host_core::{Effect, Fault, Guard, Policy, Rate, Span, StandIn, ToolName};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Brake, Braked, Brakes, Config, Selection};

const TOOL_RETRIES: u32 = 2;

/// Half of the sandbox's instances, so that one slow tool cannot take them all.
const TOOL_CONCURRENCY: NonZeroU32 = NonZeroU32::new(32).unwrap();

/// The config's `[tools.NAME]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    pub timeout: Option<Span>,
    pub retries: Option<u32>,
    pub rate_limit: Option<Rate>,
    pub max_concurrent: Option<NonZeroU32>,
    /// A tool that takes the same arguments.
    pub fallback: Option<ToolName>,
}

/// Outlives a reload, so that reloading neither closes a breaker nor refills a rate limit.
#[derive(Default)]
pub(crate) struct Guards(Mutex<HashMap<String, Arc<Guard>>>);

impl Guards {
    pub(crate) fn breakers(&self) -> Vec<(String, bool)> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .map(|(name, guard)| (name.clone(), guard.is_open()))
            .collect()
    }

    pub(crate) fn get(&self, name: &str, policy: Policy) -> Arc<Guard> {
        let mut guards = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(guard) = guards.get(name).filter(|guard| guard.policy() == policy) {
            return Arc::clone(guard);
        }
        Arc::clone(guards.entry(name.to_owned()).insert_entry(Arc::new(Guard::new(policy))).get())
    }
}

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) tools: Arc<BTreeMap<ToolName, ToolSettings>>,
    pub(crate) guards: Arc<Guards>,
    pub(crate) brakes: Arc<Brakes>,
    pub(crate) second_person: Selection,
    /// Whether a call's former owner may be another machine, and still alive.
    pub(crate) is_shared: bool,
    pub(crate) stand_in: Option<Arc<dyn StandIn>>,
}

impl Rules {
    pub(crate) fn of(&self, tool: &ToolName) -> ToolSettings {
        self.tools.get(tool).cloned().unwrap_or_default()
    }

    pub(crate) fn brake(&self, tool: &Tool) -> Option<Brake> {
        self.brakes.on(&Braked::Tool(tool.spec.name.clone()))
    }

    pub(crate) fn guard(&self, tool: &ToolName) -> Arc<Guard> {
        // One rehearsal's faults must not open a breaker for the next.
        if self.stand_in.is_some() {
            return Arc::new(Guard::new(Policy::default()));
        }
        let ToolSettings { rate_limit, max_concurrent, .. } = self.of(tool);
        self.guards.get(
            tool.as_str(),
            Policy { rate_limit, max_concurrent: max_concurrent.or(Some(TOOL_CONCURRENCY)) },
        )
    }

    pub(crate) fn retries(&self, tool: &Tool) -> u32 {
        match tool.spec.effect {
            Effect::Read | Effect::Idempotent => {
                self.of(&tool.spec.name).retries.unwrap_or(TOOL_RETRIES)
            }
            Effect::Once => 0,
        }
    }
}

impl Config {
    /// Refuses settings that could not be kept for this tool. `fallback` is its own, if it has one.
    pub fn check_tool(&self, tool: &Tool, fallback: Option<&Tool>) -> Result<(), Fault> {
        let (name, effect) = (&tool.spec.name, tool.spec.effect);
        let place = |key| self.source.place(&["tools", name.as_str(), key]);
        if effect == Effect::Once
            && self.settings.tools.get(name).is_some_and(|settings| settings.retries > Some(0))
        {
            let message = format!("`{name}` is `once`, and is never tried again");
            return Err(Fault::new(message, "remove `retries`").at(place("retries")));
        }
        match fallback
            .filter(|fallback| fallback.spec.effect > effect || fallback.spec.name == *name)
        {
            Some(fallback) => {
                let message = format!(
                    "`{}` [{}] cannot stand in for `{name}` [{effect}]",
                    fallback.spec.name, fallback.spec.effect
                );
                Err(Fault::new(message, "name another tool, whose effect is no stronger")
                    .at(place("fallback")))
            }
            None => Ok(()),
        }
    }
}
