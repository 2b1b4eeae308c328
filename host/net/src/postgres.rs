//! How a PostgreSQL server is reached, for the store and for plugins alike.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::OnceLock;

use host_core::{Fault, Secret, Source, text};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Network, Route, certificates};

pub struct Server {
    pub config: Config,
    /// It holds no password.
    url: String,
    route: Route,
    tls: OnceLock<Result<MakeRustlsConnect, String>>,
}

impl Server {
    /// Contacts nothing.
    pub fn new(
        url: &str,
        password: Option<Secret>,
        ca_file: Option<&Path>,
        network: &Network,
        source: &Source,
    ) -> Result<Self, Fault> {
        let mut config = parse_url(url)?;
        if let Some(password) = password {
            config.password(password.expose());
        }
        // libpq's own default would fall back to plain text without a word.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_plain = ca_file.is_none() && config.get_hosts().iter().all(is_local);
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        Ok(Self {
            config,
            url: url.to_owned(),
            route: Route::new(network, ca_file, None, source)?,
            tls: OnceLock::new(),
        })
    }

    pub fn tls(&self) -> Result<MakeRustlsConnect, String> {
        let build = || {
            if self.config.get_ssl_mode() == SslMode::Disable {
                Route::no_tls()
            } else {
                self.route.tls()
            }
        };
        self.tls
            .get_or_init(|| build().map(MakeRustlsConnect::new).map_err(|error| error.to_string()))
            .clone()
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.url)
    }
}

pub fn parse_url(url: &str) -> Result<Config, Fault> {
    let form = "write it as postgres://USER@HOST:PORT/DATABASE";
    // Here `require` verifies both the authority and the name.
    let url = url
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    let parsed = url.parse::<Config>().map_err(|error| text::with_causes(&error));
    let config =
        parsed.map_err(|why| Fault::new(format!("the `url` is not PostgreSQL's: {why}"), form))?;
    if config.get_password().is_some() {
        return Err(Fault::new(
            "the `url` holds a password",
            "take it out, and give `password_env` or `password_file`",
        ));
    }
    if config.get_user().is_none() || config.get_hosts().is_empty() {
        return Err(Fault::new("the `url` lacks a user or a host", form));
    }
    Ok(config)
}

/// What to do about a connection that failed for this reason.
pub fn advice(why: &str) -> &'static str {
    match certificates::advice(why) {
        Some(advice) => advice,
        None if why.contains("password") => {
            "check the user in `url`, and the password that `password_env` or `password_file` gives"
        }
        None if why.contains("does not support TLS") => {
            "turn on TLS in the server, or add ?sslmode=disable to `url`"
        }
        None => "start the server, or correct `url`",
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}
