use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use host_core::{Fault, Source, text};
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, redirect};
use rustls::pki_types::CertificateDer;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Address, certificates};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The config's `[network]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// Authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<Address>,
    /// Hosts, domains and address ranges to reach directly, as loopback always is.
    pub no_proxy: Vec<String>,
}

/// The authorities and the proxy for one model or one grant.
#[derive(Clone, Default)]
pub struct Route {
    authorities: Vec<CertificateDer<'static>>,
    proxy: Option<Proxy>,
    is_proxy_tls: bool,
}

impl Route {
    /// `ca_file` adds to the network's authorities, and `proxy` replaces its proxy.
    pub fn new(
        network: &Network,
        ca_file: Option<&Path>,
        proxy: Option<&Address>,
        config: &Source,
    ) -> Result<Self, Fault> {
        let mut authorities = Vec::new();
        for file in network.ca_file.as_deref().into_iter().chain(ca_file) {
            authorities.extend(certificates::read("the CA file", &config.resolve(file))?);
        }
        let direct = format!("localhost,127.0.0.0/8,::1,{}", network.no_proxy.join(","));
        let direct = NoProxy::from_string(&direct).filter(|_| proxy.is_none());
        let proxy = proxy.or(network.proxy.as_ref());
        let is_proxy_tls = proxy.is_some_and(Address::is_tls);
        let proxy = proxy.map(|proxy| Proxy::all(proxy.url().clone())).transpose();
        let proxy = proxy.map_err(|error| {
            Fault::new(format!("cannot use the proxy: {error}"), "correct its address")
        })?;
        Ok(Self { authorities, proxy: proxy.map(|proxy| proxy.no_proxy(direct)), is_proxy_tls })
    }

    /// A client for `addresses` that goes only where it is told: it follows no redirect, and takes
    /// no proxy from the environment.
    pub fn client<'a>(&self, mut addresses: impl Iterator<Item = &'a Address>) -> ClientBuilder {
        let builder = ClientBuilder::new()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT);
        let builder = self.proxy.iter().cloned().fold(builder, ClientBuilder::proxy);
        let authorities = self.authorities.iter().filter_map(|der| Certificate::from_der(der).ok());
        // Loading the system's authorities takes milliseconds, and fails where there are none.
        match addresses.any(Address::is_tls) || self.is_proxy_tls {
            true => builder.tls_certs_merge(authorities),
            false => builder.tls_certs_only([]),
        }
    }

    /// For a client that must be given a config, and will not use it. Loading the system's authorities takes milliseconds.
    pub(crate) fn no_tls() -> Result<rustls::ClientConfig, rustls::Error> {
        let builder = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(rustls::RootCertStore::empty())
            .with_no_client_auth())
    }

    /// The same trust, for a protocol other than HTTP.
    pub(crate) fn tls(&self) -> Result<rustls::ClientConfig, rustls::Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = rustls_platform_verifier::Verifier::new_with_extra_roots(
            self.authorities.clone(),
            Arc::clone(&provider),
        )?;
        let builder = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?;
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

pub fn build(builder: ClientBuilder) -> Result<reqwest::Client, Fault> {
    builder.build().map_err(|error| {
        let message = format!("cannot set up TLS: {}", text::with_causes(&error));
        Fault::new(
            message,
            "check the certificate files; where the system has no CA certificates, set `ca_file`",
        )
    })
}

/// Why a request got no answer, without the address, whose query may hold a secret.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
