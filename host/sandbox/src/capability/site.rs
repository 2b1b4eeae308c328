//! Pairs each need with its grant, in the same way for every capability.

use host_core::{Access, Fault, Faults, PluginName, SlotName, Source, text};
use serde::Serialize;

use super::{Protected, Slots};

/// Where a plugin's needs and grants were written, and what no grant may touch.
pub struct Site<'a> {
    pub plugin: &'a PluginName,
    pub manifest: &'a Source,
    pub config: &'a Source,
    pub protected: &'a Protected,
}

/// A need beside its grant, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Slot {
    /// Such as `dirs.exports`.
    pub name: String,
    pub need: String,
    pub why: Option<String>,
    pub optional: bool,
    pub grant: Option<String>,
    /// A grant that would fill it, as an inline TOML table.
    #[serde(skip)]
    pub example: String,
    /// Whether the grant lets anything be changed.
    #[serde(skip)]
    pub access: Access,
}

/// What every need may say of itself.
pub(super) struct Purpose<'a> {
    pub(super) why: &'a Option<String>,
    pub(super) optional: bool,
}

/// A need and its grant, made into something that a call can use.
pub(super) struct Filled<T> {
    pub(super) capability: T,
    pub(super) words: String,
    pub(super) access: Access,
}

pub(super) trait Need {
    /// The key under `[needs]` and `[grants.PLUGIN]`.
    const KIND: &'static str;
    type Grant;
    type Capability;

    fn purpose(&self) -> Purpose<'_>;

    /// What is asked for, in a few words.
    fn words(&self, name: &SlotName) -> String;

    /// A grant that would fill it, as an inline TOML table.
    fn example(&self, name: &SlotName) -> String;

    fn fill(
        &self,
        name: &SlotName,
        grant: &Self::Grant,
        site: &Site<'_>,
    ) -> Result<Filled<Self::Capability>, Fault>;
}

pub(super) struct Binder<'a> {
    site: &'a Site<'a>,
    slots: Vec<Slot>,
    faults: Faults,
}

impl<'a> Binder<'a> {
    pub(super) fn new(site: &'a Site<'a>) -> Self {
        Self { site, slots: Vec::new(), faults: Faults::default() }
    }

    pub(super) fn bind<N: Need>(
        &mut self,
        needs: &Slots<N>,
        grants: &Slots<N::Grant>,
    ) -> Vec<N::Capability> {
        for name in grants.keys().filter(|name| !needs.contains_key(*name)) {
            let advice = text::closest(name.as_str(), needs.keys().map(SlotName::as_str))
                .map_or("remove the grant".to_owned(), |meant| format!("did you mean `{meant}`?"));
            let message =
                format!("`{}` has no need `{}.{name}` to grant", self.site.plugin, N::KIND);
            self.faults.push(self.at_grant::<N>(name, Fault::new(message, advice)));
        }
        needs
            .iter()
            .filter_map(|(name, need)| self.bind_one(name, need, grants.get(name)))
            .collect()
    }

    pub(super) fn finish(self) -> (Vec<Slot>, Faults) {
        (self.slots, self.faults)
    }

    fn bind_one<N: Need>(
        &mut self,
        name: &SlotName,
        need: &N,
        grant: Option<&N::Grant>,
    ) -> Option<N::Capability> {
        let Purpose { why, optional } = need.purpose();
        let filled = match grant {
            Some(grant) => {
                let filled = need.fill(name, grant, self.site);
                self.faults.keep(filled.map_err(|fault| self.at_grant::<N>(name, fault)))
            }
            None if optional => None,
            None => {
                self.faults.push(self.ungranted(name, need));
                None
            }
        };
        self.slots.push(Slot {
            name: format!("{}.{name}", N::KIND),
            need: need.words(name),
            example: need.example(name),
            why: why.clone(),
            optional,
            grant: filled.as_ref().map(|filled| filled.words.clone()),
            access: filled.as_ref().map(|filled| filled.access).unwrap_or_default(),
        });
        filled.map(|filled| filled.capability)
    }

    fn ungranted<N: Need>(&self, name: &SlotName, need: &N) -> Fault {
        let Site { plugin, manifest, config, .. } = self.site;
        let (kind, config) = (N::KIND, config.path().display());
        Fault::new(
            format!("`{plugin}` needs `{kind}.{name}`, and nothing is granted"),
            format!("add to {config}:\n[grants.{plugin}]\n{kind}.{name} = {}", need.example(name)),
        )
        .at(manifest.place(&["needs", kind, name.as_str()]))
    }

    fn at_grant<N: Need>(&self, name: &SlotName, fault: Fault) -> Fault {
        fault.at(self.site.config.place(&[
            "grants",
            self.site.plugin.as_str(),
            N::KIND,
            name.as_str(),
        ]))
    }
}
