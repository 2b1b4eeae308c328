//! HTTP, through `wasi:http`. The host makes each request, to a granted address, with that grant's secrets.

mod policy;
mod probe;
mod send;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::OnceLock;

use host_core::{Fault, SlotName, text};
use host_net::{Address, Route};
use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use self::policy::Policy;
use super::secrets::{Carrier, Credential, Scrubber};
use super::site::{Asked, Filled, Need, Site};
use crate::bindings::imports::http_grants;
use crate::instance::State;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpNeed {
    /// Its usual address. Only the grant decides where requests go.
    pub url: Option<Address>,
    pub why: Option<String>,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpGrant {
    /// A path in an address is a prefix that requests must stay under.
    pub url: Option<Address>,
    #[serde(default)]
    pub urls: Vec<Address>,
    pub methods: Option<Vec<String>>,
    /// Prefixes, of which a request's path must be under one.
    pub paths: Option<Vec<String>>,
    /// Paths at which a POST only reads.
    #[serde(default)]
    pub read_posts: Vec<String>,
    /// A header in which the host names the user.
    pub user_header: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<Address>,
}

impl HttpGrant {
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.url.iter().chain(&self.urls)
    }
}

/// All of one plugin's HTTP.
pub(super) struct Http {
    endpoints: Vec<Endpoint>,
    scrubber: Scrubber,
    in_flight: Semaphore,
}

/// One granted slot, with a connection pool of its own.
pub(super) struct Endpoint {
    name: SlotName,
    policy: Policy,
    user_header: Option<HeaderName>,
    route: Route,
    credentials: Vec<Credential>,
    /// Built at the first request, because loading the system's authorities is slow.
    client: OnceLock<Result<reqwest::Client, Fault>>,
}

impl Need for HttpNeed {
    const KIND: &'static str = "http";
    type Grant = HttpGrant;
    type Capability = Endpoint;

    fn asked(&self) -> Asked<'_> {
        let words = self
            .url
            .as_ref()
            .map_or("a server".to_owned(), |url| format!("a server, usually {url}"));
        let url = text::toml_string(
            self.url.as_ref().map_or("https://HOST".to_owned(), Address::to_string),
        );
        Asked {
            words,
            why: &self.why,
            optional: self.optional,
            example: format!("{{ url = {url} }}"),
        }
    }

    fn fill(
        &self,
        name: &SlotName,
        grant: &HttpGrant,
        site: &Site<'_>,
    ) -> Result<Filled<Endpoint>, Fault> {
        let policy = Policy::new(grant)?;
        let naming =
            grant.user_header.as_ref().map(|header| format!("; the user is named in {header}"));
        let through = grant.proxy.as_ref().map(|proxy| format!("; through {proxy}"));
        let (words, access) = (
            format!("{policy}{}{}", naming.unwrap_or_default(), through.unwrap_or_default()),
            policy.access(),
        );
        let endpoint = Endpoint {
            name: name.clone(),
            policy,
            user_header: grant.user_header.as_deref().map(header_name).transpose()?,
            route: Route::new(
                site.network,
                grant.ca_file.as_deref(),
                grant.proxy.as_ref(),
                site.config,
            )?,
            credentials: Vec::new(),
            client: OnceLock::new(),
        };
        Ok(Filled { capability: endpoint, words, access })
    }
}

impl Http {
    pub(super) fn new(
        mut endpoints: Vec<Endpoint>,
        credentials: Vec<Credential>,
        in_flight: NonZeroU32,
    ) -> Self {
        let sent = credentials
            .iter()
            .filter(|credential| !matches!(credential.carrier, Carrier::ClientCertificate(_)));
        let scrubber = Scrubber::new(sent.map(|credential| credential.secret.clone()).collect());
        for credential in credentials {
            if let Some(endpoint) =
                endpoints.iter_mut().find(|endpoint| endpoint.name == credential.http)
            {
                endpoint.credentials.push(credential);
            }
        }
        Self { endpoints, scrubber, in_flight: Semaphore::new(in_flight.get() as usize) }
    }
}

impl Default for Http {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new(), NonZeroU32::MIN)
    }
}

impl Endpoint {
    fn client(&self) -> Result<&reqwest::Client, Fault> {
        let build = || {
            let token_urls = self.oauth().map(|oauth| &oauth.settings.token_url);
            let mut builder =
                self.route.client(self.policy.addresses().iter().chain(token_urls)).tls_info(true);
            for credential in &self.credentials {
                if let Carrier::ClientCertificate(identity) = &credential.carrier {
                    builder = builder.identity(identity.clone());
                }
            }
            host_net::build(builder)
        };
        self.client.get_or_init(build).as_ref().map_err(Fault::clone)
    }

    fn oauth(&self) -> Option<&super::secrets::OAuth> {
        self.credentials.iter().find_map(|credential| match &credential.carrier {
            Carrier::OAuth(oauth) => Some(&**oauth),
            _ => None,
        })
    }
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, Fault> {
    name.parse().map_err(|_| {
        Fault::new(format!("{name:?} is not a header's name"), "use letters, digits and hyphens")
    })
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.granted,
            table: &mut self.table,
            ctx: &mut self.wasi_http,
        }
    }
}

impl http_grants::Host for State {
    async fn send(
        &mut self,
        method: String,
        url: String,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> Result<http_grants::Response, http_grants::Error> {
        let (parts, body) =
            self.granted.send_whole(&method, &url, &headers, body).await?.into_parts();
        let headers = parts.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Ok(http_grants::Response {
            status: parts.status.as_u16(),
            headers: headers.collect(),
            body: body.into(),
        })
    }

    async fn granted(&mut self) -> Vec<http_grants::Server> {
        let server = |endpoint: &Endpoint| http_grants::Server {
            slot: endpoint.name.to_string(),
            addresses: endpoint.policy.addresses().iter().map(Address::to_string).collect(),
            description: endpoint.policy.to_string(),
        };
        self.granted.capabilities.http.endpoints.iter().map(server).collect()
    }
}
