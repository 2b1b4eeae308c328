use std::borrow::Cow;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use host_core::{Fault, Policy, Price, Rate, Request, Span, Tier};
use host_net::Address;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// A local model can take two minutes to load, and says nothing meanwhile.
const TIMEOUT: Span = Span::seconds(150);

/// The config's `[models.NAME]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    #[serde(default)]
    pub api: Api,
    pub base_url: Option<Address>,
    pub model: String,
    pub api_key_env: Option<String>,
    /// For Bedrock.
    pub region: Option<String>,
    /// In tokens.
    pub context_window: Option<NonZeroU64>,
    pub ca_file: Option<PathBuf>,
    /// Sent with every request, as it is.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
    /// The longest silence.
    pub timeout: Option<Span>,
    pub retries: Option<u32>,
    pub rate_limit: Option<Rate>,
    pub max_concurrent: Option<NonZeroU32>,
    /// Another name under `[models]`.
    pub fallback: Option<String>,
    pub tier: Option<Tier>,
    pub price: Option<Price>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    OpenAi,
    Anthropic,
    Bedrock,
}

impl ModelSettings {
    pub fn new(base_url: Address, model: String) -> Self {
        Self { base_url: Some(base_url), model, ..Self::default() }
    }

    /// `base_url`, or the maker's own server where the API has only one.
    pub fn address(&self) -> Result<Address, Fault> {
        let usual = match (&self.base_url, self.api) {
            (Some(address), _) => return Ok(address.clone()),
            (None, Api::OpenAi) => {
                return Err(Fault::new("the key `base_url` is missing", "add `base_url`"));
            }
            (None, Api::Anthropic) => "https://api.anthropic.com".to_owned(),
            (None, Api::Bedrock) => {
                let region = self.region()?;
                let country = if region.starts_with("cn-") { ".cn" } else { "" };
                format!("https://bedrock-runtime.{region}.amazonaws.com{country}")
            }
        };
        usual.parse().map_err(|why| Fault::new(why, "set `base_url`"))
    }

    /// The variables that may hold its credentials, which no plugin may be given.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        const OF_AWS: [&str; 3] =
            [crate::bedrock::TOKEN_VARIABLE, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

        let of_aws = OF_AWS.into_iter().filter(|_| self.api == Api::Bedrock);
        self.api_key_env.as_deref().into_iter().chain(of_aws.map(|name| name as &str))
    }

    pub fn policy(&self) -> Policy {
        Policy { rate_limit: self.rate_limit, max_concurrent: self.max_concurrent }
    }

    pub(crate) fn timeout(&self) -> Span {
        self.timeout.unwrap_or(TIMEOUT)
    }

    pub(crate) fn region(&self) -> Result<String, Fault> {
        let variables = ["AWS_REGION", "AWS_DEFAULT_REGION"].map(|name| std::env::var(name).ok());
        let region = self.region.clone().into_iter().chain(variables.into_iter().flatten()).next();
        let is_a_name = |region: &String| {
            !region.is_empty() && region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        region.filter(is_a_name).map(|region| region.to_lowercase()).ok_or_else(|| {
            Fault::new(
                "Bedrock needs the name of a region",
                "set one, such as `region = \"us-east-1\"`",
            )
        })
    }

    /// Refuses what would be accepted and have no effect, or a wrong one.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        if self.region.is_some() && self.api != Api::Bedrock {
            return Err(Fault::new(
                "`region` is only for Bedrock",
                "remove it, or set `api = \"bedrock\"`",
            ));
        }
        let prices = self
            .price
            .iter()
            .flat_map(|price| [price.input, price.output].into_iter().chain(price.cached));
        match prices.into_iter().all(|price| price.is_finite() && price >= 0.0) {
            true => Ok(()),
            false => Err(Fault::new("a price must be zero or more", "correct `price`")),
        }
    }

    /// Refuses an `extra_body` that sets one of these keys.
    pub(crate) fn reserve(&self, own: &[&str]) -> Result<(), Fault> {
        own.iter().find(|key| self.extra_body.contains_key(**key)).map_or(Ok(()), |key| {
            Err(Fault::new(
                format!("`extra_body` sets `{key}`, which is the host's to set"),
                "remove it",
            ))
        })
    }

    /// `extra_body`, less what servers refuse in a request with no tools.
    pub(crate) fn extra_for(&self, request: &Request<'_>) -> Cow<'_, Map<String, Value>> {
        let mut extra = Cow::Borrowed(&self.extra_body);
        if request.tools.is_empty() {
            extra.to_mut().retain(|key, _| key != "tool_choice" && key != "parallel_tool_calls");
        }
        extra
    }
}

impl std::fmt::Display for ModelSettings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.model)?;
        self.address().map_or(Ok(()), |address| write!(formatter, " at {address}"))
    }
}
