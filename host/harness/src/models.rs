//! Models from the config: which one a piece of work starts on, and where it goes from there.

use std::sync::{Arc, PoisonError};

use host_agent::{Candidate, Route};
use host_core::{Fault, HOST, Tier, text};
use host_models::{Client, ModelSettings};

use crate::Harness;
use crate::agent::DEFAULT;

const MODEL_RETRIES: u32 = 5;

impl Harness {
    /// The settings under `[models.NAME]`.
    pub fn model_settings(&self, name: &str) -> Result<&ModelSettings, Fault> {
        let models = &self.config.settings.models;
        models.get(name).ok_or_else(|| match models.is_empty() {
            true => self.no_model(),
            false => Fault::new(
                format!("there is no model `{name}`"),
                format!(
                    "add [models.{name}], or set the agent's `model`: {}",
                    text::suggest(name, models.keys().map(String::as_str))
                ),
            ),
        })
    }

    /// A client for the model under `[models.NAME]`. Nothing is contacted.
    pub fn model(&self, name: &str) -> Result<Arc<dyn Client>, Fault> {
        let client = host_models::client(
            self.model_settings(name)?,
            &self.config.settings.network,
            &self.config.source,
        );
        client.map_err(|fault| fault.at(self.config.source.place(&["models", name])))
    }

    /// The names of a model's fallbacks, in order. Each comes once, so two may name each other.
    pub fn fallbacks<'a>(&'a self, name: &'a str) -> Result<Vec<&'a str>, Fault> {
        let (mut chain, models) = (vec![name], &self.config.settings.models);
        let mut current = (name, self.model_settings(name)?);
        while let Some(next) = current.1.fallback.as_deref().filter(|next| !chain.contains(next)) {
            let settings = models.get(next).ok_or_else(|| {
                Fault::new(
                    format!("there is no model `{next}`"),
                    text::suggest(next, models.keys().map(String::as_str)),
                )
                .at(self.config.source.place(&["models", current.0, "fallback"]))
            })?;
            chain.push(next);
            current = (next, settings);
        }
        Ok(chain.split_off(1))
    }

    /// The model to start on, and the cheapest of each tier above it. Work that names its model stays there.
    pub fn ladder<'a>(
        &'a self,
        model: Option<&'a str>,
        difficulty: Option<Tier>,
    ) -> Result<(&'a str, Vec<&'a str>), Fault> {
        let tiers = self.tiers();
        let fit = match (model, difficulty) {
            (Some(_), Some(_)) => {
                return Err(Fault::new("both `model` and `difficulty` are set", "remove one"));
            }
            (None, Some(difficulty)) => {
                &tiers[tiers
                    .partition_point(|(tier, _)| *tier < difficulty)
                    .min(tiers.len().saturating_sub(1))..]
            }
            (_, None) => &[],
        };
        let mut names = fit.iter().map(|(_, name)| *name);
        let first = names.next().or(model).unwrap_or(DEFAULT);
        self.model_settings(first).map(|_| (first, names.collect()))
    }

    /// The cheapest model of each tier that has one, from the lowest.
    pub fn tiers(&self) -> Vec<(Tier, &str)> {
        let models = &self.config.settings.models;
        let price = |name: &str| models[name].price.map_or(0.0, |price| price.input + price.output);
        let mut tiers: Vec<_> =
            models.iter().filter_map(|(name, model)| Some((model.tier?, name.as_str()))).collect();
        tiers.sort_by(|a, b| a.0.cmp(&b.0).then(price(a.1).total_cmp(&price(b.1))));
        tiers.dedup_by_key(|(tier, _)| *tier);
        tiers
    }

    /// The cheapest tier, unless the conversation is with a model that stands outside the tiers.
    pub(crate) fn summariser(&self, model: &str) -> Result<Route, Fault> {
        let has_tier = self.model_settings(model)?.tier.is_some();
        self.route(
            self.tiers().first().filter(|_| has_tier).map_or(model, |(_, cheapest)| cheapest),
        )
    }

    pub(crate) fn route(&self, name: &str) -> Result<Route, Fault> {
        let fallbacks = self.fallbacks(name)?.into_iter().map(|name| self.candidate(name));
        Ok(Route { first: self.candidate(name)?, fallbacks: fallbacks.collect::<Result<_, _>>()? })
    }

    fn candidate(&self, name: &str) -> Result<Candidate, Fault> {
        let mut candidates = self.candidates.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(candidate) = candidates.get(name) {
            return Ok(candidate.clone());
        }
        let settings = self.model_settings(name)?;
        let candidate = Candidate {
            name: name.to_owned(),
            id: settings.model.clone(),
            extra_body: (!settings.extra_body.is_empty())
                .then(|| host_core::Digest::of_json(settings.extra_body.clone().into())),
            model: self.model(name)?,
            fingerprint: host_core::Digest::of_json(serde_json::json!([
                settings.to_string(),
                settings.extra_body
            ])),
            guard: self.guards.get(&format!("{}{name}", host_core::MODEL_LABEL), settings.policy()),
            retries: settings.retries.unwrap_or(MODEL_RETRIES),
            price: settings.price.unwrap_or_default(),
            own_cap: settings.own_cap(),
            window: settings.context_window,
            served_window: Arc::default(),
        };
        Ok(candidates.entry(name.to_owned()).or_insert(candidate).clone())
    }

    fn no_model(&self) -> Fault {
        const OLLAMA: &str = "http://127.0.0.1:11434/v1";

        let fix = match self.config.path() {
            None => {
                format!("give your server's address; for Ollama:\n{HOST} init --base-url {OLLAMA}")
            }
            Some(path) => format!(
                "add your server to {}; for Ollama:\n[models.default]\nbase_url = \"{OLLAMA}\"\nmodel = \"qwen3\"",
                path.display()
            ),
        };
        Fault::new("no model is set", fix)
    }
}
