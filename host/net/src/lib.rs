//! How the host's HTTP clients reach a server, for models and for plugins alike.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use host_core::{Fault, Size, disk, text};
use reqwest::{Certificate, ClientBuilder, redirect};
use serde::Deserialize;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An `http` or `https` address with no credentials in it, so that it is safe to show.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(Url);

impl Address {
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The address with `path` after its own path.
    pub fn join(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{path}", self.0.path().trim_end_matches('/')));
        url
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme() == "https"
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected an address that starts with http:// or https://")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("an address may not hold a user name or a password".to_owned());
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.0.as_str().trim_end_matches('/'))
    }
}

/// A client that goes only where it is told: it follows no redirect, and takes no proxy from the
/// environment. With a `ca_file`, it trusts those authorities beside the system's.
pub fn client_for(address: &Address, ca_file: Option<&Path>) -> Result<ClientBuilder, Fault> {
    let builder = ClientBuilder::new()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .connect_timeout(CONNECT_TIMEOUT);
    let authorities = ca_file.map(read_authorities).transpose()?.unwrap_or_default();
    // Loading the system's authorities takes milliseconds, and fails where there are none.
    Ok(if address.is_tls() {
        builder.tls_certs_merge(authorities)
    } else {
        builder.tls_certs_only([])
    })
}

pub fn build(builder: ClientBuilder) -> Result<reqwest::Client, Fault> {
    builder.build().map_err(|error| {
        let message = format!("cannot set up TLS: {}", text::with_causes(&error));
        Fault::new(message, "set `ca_file`, or install the system's CA certificates")
    })
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, Fault> {
    let pem = disk::read("the CA file", path, Size::mebibytes(4))?;
    Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        let message = format!("{} holds no PEM certificate", path.display());
        Fault::new(message, "for a DER file, run `openssl x509 -inform der -in FILE`")
    })
}

/// Why a request got no answer, without the address, whose query may hold a secret.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
