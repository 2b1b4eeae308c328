//! Secrets, which the host adds to a slot's requests. A plugin never holds one.

mod oauth;
mod scrubber;

use std::path::{Path, PathBuf};

use host_core::{Access, Fault, Secret, SlotName, Source, text};
use host_net::Address;
use http::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::oauth::OAuth;
pub(super) use self::scrubber::Scrubber;
use super::site::{Asked, Filled, Need, Site, plain_need};

plain_need!(SecretNeed);

/// One of `env` and `file`, and at most one way to send it. With none, it is a bearer token.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretGrant {
    pub env: Option<String>,
    pub file: Option<PathBuf>,
    /// The `http` slot whose requests carry it.
    pub http: SlotName,
    pub header: Option<String>,
    pub prefix: Option<String>,
    pub query: Option<String>,
    /// The secret is a certificate and its key, in PEM.
    #[serde(default)]
    pub client_certificate: bool,
    /// The secret is the client's.
    pub oauth: Option<OAuthSettings>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthSettings {
    pub token_url: Address,
    pub client_id: String,
    pub scope: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretSource<'a> {
    Variable(&'a str),
    /// As the config writes it.
    File(&'a Path),
}

impl<'a> SecretSource<'a> {
    pub(super) fn among(
        variable: &'a Option<String>,
        file: &'a Option<PathBuf>,
    ) -> impl Iterator<Item = Self> {
        variable.as_deref().map(Self::Variable).into_iter().chain(file.as_deref().map(Self::File))
    }

    /// `key` is the setting that would name a variable.
    pub fn read(self, key: &str, config: &Source) -> Result<Secret, Fault> {
        match self {
            Self::Variable(name) => Secret::from_variable(key, name),
            Self::File(path) => Secret::from_file(&config.resolve(path)),
        }
    }
}

impl std::fmt::Display for SecretSource<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Variable(name) => write!(formatter, "the variable {name}"),
            Self::File(path) => write!(formatter, "the file {}", path.display()),
        }
    }
}

impl SecretGrant {
    pub(super) fn sources(&self) -> impl Iterator<Item = SecretSource<'_>> {
        SecretSource::among(&self.env, &self.file)
    }
}

pub(super) struct Credential {
    pub(super) http: SlotName,
    pub(super) secret: Secret,
    pub(super) carrier: Carrier,
}

pub(super) enum Carrier {
    Header(HeaderName, HeaderValue),
    Query(String),
    ClientCertificate(reqwest::Identity),
    OAuth(Box<OAuth>),
}

impl Need for SecretNeed {
    const KIND: &'static str = "secrets";
    type Grant = SecretGrant;
    type Capability = Credential;

    fn asked(&self) -> Asked<'_> {
        let example =
            r#"{ env = "VARIABLE", http = "SLOT", header = "Authorization", prefix = "Bearer " }"#
                .to_owned();
        Asked {
            words: "a secret on its requests".to_owned(),
            why: &self.why,
            optional: self.optional,
            example,
        }
    }

    fn fill(
        &self,
        _: &SlotName,
        grant: &SecretGrant,
        site: &Site<'_>,
    ) -> Result<Filled<Credential>, Fault> {
        let [source] = grant.sources().collect::<Vec<_>>()[..] else {
            return Err(Fault::new(
                "a secret comes from exactly one place",
                "give either `env` or `file`",
            ));
        };
        if !site.grants.http.contains_key(&grant.http) {
            let advice =
                text::suggest(grant.http.as_str(), site.grants.http.keys().map(SlotName::as_str));
            return Err(Fault::new(
                format!("the secret is for `http.{}`, which is not granted", grant.http),
                advice,
            ));
        }
        let secret = source.read("env", site.config)?;
        let is_all = |kind: fn(char) -> bool| secret.expose().chars().all(kind);
        if !secret.is_distinctive() && (is_all(char::is_alphabetic) || is_all(char::is_numeric)) {
            return Err(Fault::new(
                "the secret is a short word or number, so taking it out of responses would spoil other text too",
                "use one of 8 characters or more",
            ));
        }
        let (carrier, how) = carrier(grant, &secret)?;
        let words = format!("{source}, sent to `http.{}` {how}", grant.http);
        Ok(Filled {
            capability: Credential { http: grant.http.clone(), secret, carrier },
            words,
            access: Access::Read,
        })
    }
}

fn carrier(grant: &SecretGrant, secret: &Secret) -> Result<(Carrier, String), Fault> {
    let is_header = grant.header.is_some() || grant.prefix.is_some();
    match (is_header, &grant.query, grant.client_certificate, &grant.oauth) {
        (_, None, false, None) => {
            let name = grant.header.as_deref().unwrap_or("Authorization");
            let prefix = grant.prefix.as_deref().unwrap_or(if is_header { "" } else { "Bearer " });
            let value = sensitive(&format!("{prefix}{}", secret.expose())).ok_or_else(|| {
                Fault::new(
                    "the secret cannot stand in a header",
                    "make it one line, with no control characters",
                )
            })?;
            Ok((
                Carrier::Header(super::http::header_name(name)?, value),
                format!("in the header {name}"),
            ))
        }
        (false, Some(name), false, None) => {
            Ok((Carrier::Query(name.clone()), format!("as the query parameter {name}")))
        }
        (false, None, true, None) => {
            let identity =
                reqwest::Identity::from_pem(secret.expose().as_bytes()).map_err(|_| {
                    Fault::new(
                        "the secret is not a certificate with its key",
                        "put both in it, as PEM, with the key unencrypted",
                    )
                })?;
            Ok((Carrier::ClientCertificate(identity), "as a client certificate".to_owned()))
        }
        (false, None, false, Some(settings)) => {
            let scope =
                settings.scope.as_ref().map(|scope| format!(", scope {scope}")).unwrap_or_default();
            let how =
                format!("as a token from {} for {}{scope}", settings.token_url, settings.client_id);
            Ok((Carrier::OAuth(OAuth::new(settings.clone(), secret.clone()).into()), how))
        }
        _ => Err(Fault::new(
            "a secret is sent in one way",
            "keep one of `header`, `query`, `client_certificate` and `oauth`",
        )),
    }
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
