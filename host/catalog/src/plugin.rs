//! What the loader makes.

use std::path::PathBuf;
use std::sync::Arc;

use host_core::{Digest, Fault, Faults, PluginName, ToolSpec};
use host_sandbox::{Capabilities, LeftOut, Limits, Program};

use crate::{CheckedTool, Manifest, Pinned};

pub struct Catalog {
    /// In the order of their names.
    pub entries: Vec<Entry>,
    /// Those that belong to no one plugin.
    pub faults: Faults,
}

/// All that could be learnt of one plugin, whether or not it can run.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    /// `None` for a built-in plugin.
    pub path: Option<PathBuf>,
    pub manifest: Option<Manifest>,
    pub capabilities: Arc<Capabilities>,
    /// All that it is given, directly or through other plugins, a line for each grant.
    pub reach: Vec<String>,
    pub limits: Limits,
    pub resource_files: usize,
    /// What trusting it would pin, once its hash has been checked.
    pub pinned: Option<Pinned>,
    pub tools: Vec<CheckedTool>,
    pub left_out: Vec<LeftOut>,
    pub faults: Faults,
    /// Grants that it does not need, which do not keep it from running.
    pub surplus: Faults,
    pub standing: Standing,
}

#[derive(Clone, Default)]
pub enum Standing {
    Ready(Arc<Plugin>),
    /// Built in, and granted nothing.
    Off,
    Untrusted(Fault),
    #[default]
    Broken,
}

/// A plugin that has passed every check. Only the loader can make one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Plugin {
    pub name: PluginName,
    pub pin: Digest,
    pub code: Code,
    pub capabilities: Arc<Capabilities>,
    /// See [`Entry::reach`].
    pub reach: Vec<String>,
    pub limits: Limits,
    /// The other plugins' tools that it may call.
    pub callees: Vec<Tool>,
}

#[derive(Clone)]
pub enum Code {
    Component(Program),
    Native(crate::NativeTool),
}

/// A tool that can be called.
#[derive(Clone)]
pub struct Tool {
    pub spec: Arc<ToolSpec>,
    /// Its name inside the component.
    pub export: Arc<str>,
    pub plugin: Arc<Plugin>,
}

impl Catalog {
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    pub fn all_faults(&self) -> Faults {
        Faults(
            self.faults
                .0
                .iter()
                .chain(
                    self.entries.iter().flat_map(|entry| entry.obstacles().chain(&entry.surplus.0)),
                )
                .cloned()
                .collect(),
        )
    }

    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        self.entries.iter().flat_map(Entry::callable_tools)
    }
}

impl Entry {
    /// All that keeps it from running: its faults, and any lack of trust.
    pub fn obstacles(&self) -> impl Iterator<Item = &Fault> {
        let distrust =
            if let Standing::Untrusted(fault) = &self.standing { Some(fault) } else { None };
        distrust.into_iter().chain(&self.faults.0)
    }

    /// Why a built-in plugin that is [`Standing::Off`] has no tools.
    pub fn how_to_turn_on(&self) -> Fault {
        let (name, slots) = (&self.name, self.capabilities.slots());
        let grant = slots.first().map_or("", |slot| &slot.example);
        let takes_dir = slots.iter().any(|slot| slot.name == "dirs.workspace" && !slot.optional);
        let flag = if takes_dir { "pass --dir FOLDER, or " } else { "" };
        Fault::new(
            format!("the built-in plugin `{name}` is off until it is granted something"),
            format!("{flag}add to the config:\n[grants.{name}]\n{grant}"),
        )
    }

    pub fn callable_tools(&self) -> Vec<Tool> {
        let Standing::Ready(plugin) = &self.standing else {
            return Vec::new();
        };
        let callable = |tool: &CheckedTool| Tool {
            spec: Arc::clone(&tool.spec),
            export: Arc::clone(&tool.export),
            plugin: Arc::clone(plugin),
        };
        self.tools.iter().map(callable).collect()
    }
}

impl Standing {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Ready(_) => "ready",
            Self::Off => "off",
            Self::Untrusted(_) => "untrusted",
            Self::Broken => "broken",
        }
    }
}
