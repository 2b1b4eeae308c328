//! Joins each plugin to the tools that it may call, once all of them are loaded.

use std::collections::HashMap;
use std::sync::Arc;

use host_core::{Access, Effect, Fault, Faults, HOST, Source, text};
use host_sandbox::DEEPEST_NESTING;
use host_sandbox::capability::plugins::Dependency;

use crate::{Entry, Plugin, Standing, Tool};

/// `entries` are in the order of their names.
pub(crate) fn link(entries: &mut [Entry], config: &Source) {
    let mut linker = Linker { entries, config, trail: Vec::new(), depths: HashMap::new() };
    for index in 0..linker.entries.len() {
        linker.link(index);
    }
}

struct Linker<'a> {
    entries: &'a mut [Entry],
    config: &'a Source,
    /// The plugins being linked, each needed by the one before.
    trail: Vec<usize>,
    /// How deep the calls below each linked plugin can nest.
    depths: HashMap<usize, u32>,
}

impl Linker<'_> {
    fn link(&mut self, index: usize) -> u32 {
        if let Some(&depth) = self.depths.get(&index) {
            return depth;
        }
        let capabilities = Arc::clone(&self.entries[index].capabilities);
        let (mut faults, mut callees, mut depth) = (Faults::default(), Vec::new(), 0);
        self.trail.push(index);
        for dependency in capabilities.dependencies() {
            let resolved = self.resolve(index, dependency).map_err(|fault| {
                fault.at(self.config.place(&[
                    "grants",
                    &self.entries[index].name,
                    "plugins",
                    dependency.plugin.as_str(),
                ]))
            });
            if let Some((tools, below)) = faults.keep(resolved) {
                callees.extend(tools);
                depth = depth.max(below + 1);
            }
        }
        self.trail.pop();
        self.depths.insert(index, depth);
        self.entries[index].join(callees, faults);
        depth
    }

    fn resolve(
        &mut self,
        caller: usize,
        dependency: &Dependency,
    ) -> Result<(Vec<Tool>, u32), Fault> {
        let (name, wanted) = (self.entries[caller].name.clone(), &dependency.plugin);
        let needs = |what: &str| format!("`{name}` needs the plugin `{wanted}`{what}");
        let found = self.entries.binary_search_by(|entry| entry.name.as_str().cmp(wanted.as_str()));
        let index = found.map_err(|_| {
            Fault::new(
                needs(", which is not installed"),
                format!("add it with `{HOST} plugin add`"),
            )
        })?;
        if let Some(start) = self.trail.iter().position(|&earlier| earlier == index) {
            let circle: Vec<_> = self.trail[start..]
                .iter()
                .chain([&index])
                .map(|&index| self.entries[index].name.as_str())
                .collect();
            return Err(Fault::new(
                format!("plugins need each other in a circle: {}", circle.join(" → ")),
                "remove one of these grants",
            ));
        }
        let depth = self.link(index);
        let entry = &self.entries[index];
        if let Some(manifest) = entry
            .manifest
            .as_ref()
            .filter(|manifest| !dependency.version.matches(&manifest.version))
        {
            let message = needs(&format!(
                " at {}, and {} is installed",
                dependency.version, manifest.version
            ));
            return Err(Fault::new(message, "install versions of the two that fit each other"));
        }
        match &entry.standing {
            Standing::Ready(_) if depth < DEEPEST_NESTING => {}
            Standing::Ready(_) => {
                return Err(Fault::new(
                    needs(&format!(", and calls would nest more than {DEEPEST_NESTING} deep")),
                    "shorten the chain",
                ));
            }
            Standing::Off => {
                return Err(Fault::new(needs(", which is off"), entry.how_to_turn_on().fix));
            }
            other => {
                return Err(Fault::new(
                    needs(&format!(", which is {}", other.label())),
                    format!("mend `{wanted}` first"),
                ));
            }
        }
        let tools = entry.callable_tools();
        let names = || tools.iter().map(|tool| tool.spec.name.as_str());
        if let Some(unknown) = dependency
            .tools
            .iter()
            .flatten()
            .find(|listed| !names().any(|name| name == listed.as_str()))
        {
            return Err(Fault::new(
                format!("`{wanted}` has no tool `{unknown}`"),
                text::suggest(unknown.as_str(), names()),
            ));
        }
        Ok((tools.into_iter().filter(|tool| dependency.allows(&tool.spec.name)).collect(), depth))
    }
}

impl Entry {
    /// Settles what the plugin can reach in the end, and with that the effect of each of its tools.
    fn join(&mut self, callees: Vec<Tool>, faults: Faults) {
        let can_change = self.capabilities.access() == Access::Write
            || callees.iter().any(|tool| tool.spec.effect != Effect::Read);
        for tool in self.tools.iter_mut().filter(|_| !can_change) {
            Arc::make_mut(&mut tool.spec).effect = Effect::Read;
        }
        self.reach = self.capabilities.reach();
        let mut plugins: Vec<_> = callees.iter().map(|tool| &tool.plugin).collect();
        plugins.dedup_by_key(|plugin| plugin.pin);
        for plugin in plugins {
            let through = format!("through {} ({})", plugin.name, plugin.pin.short());
            self.reach.extend(plugin.reach.iter().map(|line| format!("{through}, {line}")));
        }
        let is_sound = faults.0.is_empty();
        self.faults.extend(faults);
        if let Standing::Ready(plugin) = &self.standing {
            self.standing = match is_sound {
                true => Standing::Ready(Arc::new(Plugin {
                    callees,
                    reach: self.reach.clone(),
                    ..Plugin::clone(plugin)
                })),
                false => Standing::Broken,
            };
        }
    }
}
