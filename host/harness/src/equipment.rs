//! Where nodes share a store, each takes only the sessions whose pins and grants it has.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use host_catalog::{Lock, Tool};
use host_core::{Digest, EventKind, EventPath, Json, PluginName, Recorder};

use crate::Harness;
use crate::program::Program;

/// A line for each agent or graph, pin and grant.
pub(crate) type Equipment = BTreeSet<String>;

/// All that this process has loaded. After a change of set-up it goes on with those sessions, as a host on its own does.
#[derive(Default)]
pub(crate) struct Loaded(Mutex<Equipment>);

impl Loaded {
    pub(crate) fn lines(&self) -> MutexGuard<'_, Equipment> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A built-in plugin's pin is left out, since it changes with the host's own version.
pub(crate) fn of(tools: &[Tool]) -> Equipment {
    let lines = tools.iter().flat_map(|Tool { plugin, .. }| {
        let pin = (!host_catalog::is_built_in(plugin.name.as_str()))
            .then(|| pin_line(&plugin.name, plugin.pin));
        plugin.reach.iter().map(|grant| format!("{}: {grant}", plugin.name)).chain(pin)
    });
    lines.collect()
}

fn pin_line(plugin: &PluginName, pin: Digest) -> String {
    format!("{plugin}: pin {}", pin.key())
}

/// What the session was last queued with.
pub(crate) fn needed(recorder: &Recorder) -> Option<Equipment> {
    recorder.state().at(&EventPath::root()).rev().find_map(|event| match event {
        EventKind::Queued { needs, .. } => needs.parse().ok(),
        _ => None,
    })
}

impl Harness {
    /// For [`EventKind::Queued`].
    pub(crate) fn needs(&self, program: &Program) -> Json {
        serde_json::json!(self.config.is_shared().then_some(&program.equipment)).into()
    }

    /// A node that has upgraded a plugin still has its earlier pins.
    pub(crate) fn lacking(&self, needed: &Equipment) -> Vec<String> {
        let mut lacking: Vec<_> = needed.difference(&self.loaded.lines()).cloned().collect();
        if !lacking.is_empty() {
            let earlier = Lock::read(&self.config.lock_path()).unwrap_or_default().earlier;
            lacking.retain(|line| {
                !earlier.iter().any(|(plugin, pins)| {
                    pins.iter().any(|pinned| pin_line(plugin, pinned.pin) == *line)
                })
            });
        }
        lacking
    }
}
