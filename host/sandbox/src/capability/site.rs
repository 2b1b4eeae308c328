//! Pairs each need with its grant, in the same way for every capability.

use host_core::{Access, Fault, Faults, PluginName, SlotName, Source, text};
use host_net::Network;
use serde::Serialize;

use super::{Grants, Protected, Slots};
use crate::Limits;

/// The name of a need that takes any number of grants, each named by the operator.
const ANY: &str = "*";

/// What one set-up gives a plugin, where that was written, and what no grant may touch.
pub struct Site<'a> {
    pub plugin: &'a PluginName,
    pub manifest: &'a Source,
    pub config: &'a Source,
    pub grants: &'a Grants,
    pub limits: Limits,
    pub network: &'a Network,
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
    /// A line of TOML that would grant it.
    #[serde(skip)]
    pub example: String,
    /// That it must have a grant, and has none.
    #[serde(skip)]
    pub lack: Option<Fault>,
    /// Whether the config has a grant for it, be that faulty.
    #[serde(skip)]
    pub is_offered: bool,
    /// Whether the grant lets anything be changed.
    #[serde(skip)]
    pub access: Access,
}

/// A need in words.
pub(super) struct Asked<'a> {
    pub(super) words: String,
    pub(super) why: &'a Option<String>,
    pub(super) optional: bool,
    /// A grant that would fill it, as an inline TOML table.
    pub(super) example: String,
}

/// A need and its grant, made into something that a call can use.
pub(super) struct Filled<T> {
    pub(super) capability: T,
    /// Everything that the grant allows: an approval lapses when this changes.
    pub(super) words: String,
    pub(super) access: Access,
}

pub(super) trait Need {
    /// The key under `[needs]` and `[grants.PLUGIN]`.
    const KIND: &'static str;
    type Grant;
    type Capability;

    fn asked(&self) -> Asked<'_>;

    fn fill(
        &self,
        name: &SlotName,
        grant: &Self::Grant,
        site: &Site<'_>,
    ) -> Result<Filled<Self::Capability>, Fault>;
}

pub(super) struct Binder<'a> {
    site: &'a Site<'a>,
    pub(super) slots: Vec<Slot>,
    pub(super) faults: Faults,
    pub(super) surplus: Faults,
}

impl<'a> Binder<'a> {
    pub(super) fn new(site: &'a Site<'a>) -> Self {
        Self { site, slots: Vec::new(), faults: Faults::default(), surplus: Faults::default() }
    }

    pub(super) fn bind<N: Need>(
        &mut self,
        needs: &Slots<N>,
        grants: &Slots<N::Grant>,
    ) -> Vec<N::Capability> {
        let named = needs.iter().filter(|(name, _)| name.as_str() != ANY);
        let mut pairs: Vec<_> = named.map(|(name, need)| (name, need, grants.get(name))).collect();
        let named_count = pairs.len();
        for (name, grant) in
            grants.iter().filter(|(name, _)| name.as_str() == ANY || !needs.contains_key(*name))
        {
            match needs.get(ANY).filter(|_| name.as_str() != ANY) {
                Some(need) => pairs.push((name, need, Some(grant))),
                None => self.surplus.push(self.unneeded(name, needs)),
            }
        }
        if let Some((name, need)) = needs.get_key_value(ANY).filter(|_| pairs.len() == named_count)
        {
            pairs.push((name, need, None));
        }
        pairs
            .into_iter()
            .filter_map(|(name, need, grant)| self.bind_one(name, need, grant))
            .collect()
    }

    fn bind_one<N: Need>(
        &mut self,
        name: &SlotName,
        need: &N,
        grant: Option<&N::Grant>,
    ) -> Option<N::Capability> {
        let Asked { words, why, optional, example } = need.asked();
        let example = format!("{}.{} = {example}", N::KIND, name.as_str().replace(ANY, "NAME"));
        let lack = (grant.is_none() && !optional).then(|| self.ungranted(N::KIND, name, &example));
        self.faults.0.extend(lack.clone());
        let filled = grant.and_then(|grant| {
            let filled = need.fill(name, grant, self.site);
            self.faults.keep(filled.map_err(|fault| self.at_grant::<N>(name, fault)))
        });
        self.slots.push(Slot {
            lack,
            name: format!("{}.{name}", N::KIND),
            need: words,
            why: why.clone(),
            optional,
            grant: filled.as_ref().map(|filled| filled.words.clone()),
            example,
            is_offered: grant.is_some(),
            access: filled.as_ref().map(|filled| filled.access).unwrap_or_default(),
        });
        filled.map(|filled| filled.capability)
    }

    fn ungranted(&self, kind: &str, name: &SlotName, example: &str) -> Fault {
        let Site { plugin, manifest, config, .. } = self.site;
        Fault::new(
            format!("`{plugin}` needs `{kind}.{name}`, and nothing is granted"),
            format!("add to {}:\n[grants.{plugin}]\n{example}", config.path().display()),
        )
        .at(manifest.place(&["needs", kind, name.as_str()]))
    }

    fn unneeded<N: Need>(&self, name: &SlotName, needs: &Slots<N>) -> Fault {
        let meant = text::closest(
            name.as_str(),
            needs.keys().map(SlotName::as_str).filter(|&need| need != ANY),
        );
        let advice = meant
            .map_or("remove the grant, or add the version that needs it".to_owned(), |meant| {
                format!("did you mean `{meant}`?")
            });
        let message = format!("`{}` has no need `{}.{name}` to grant", self.site.plugin, N::KIND);
        self.at_grant::<N>(name, Fault::new(message, advice))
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

/// Defines a need with nothing to say but `why` and `optional`.
macro_rules! plain_need {
    ($name:ident) => {
        #[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            pub why: Option<String>,
            #[serde(default)]
            pub optional: bool,
        }
    };
}
pub(super) use plain_need;
