//! The settings that matter once many people share a host.

use std::net::SocketAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use host_core::{Fault, Size, Span};
use host_net::Address;
use host_net::certificates::Identity;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Config, Selection};

/// The config's `[serve]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServeSettings {
    pub listen: SocketAddr,
    /// Where users reach it, for links.
    pub public_url: Option<Address>,
    pub tls: Option<TlsSettings>,
    /// Sessions that run at once.
    pub workers: NonZeroUsize,
    pub max_queued: usize,
    pub max_queued_per_user: usize,
    pub max_body: Size,
    /// For a request to arrive, and for a client to take what it is sent.
    pub client_timeout: Span,
    pub drain_timeout: Span,
    pub user_header: String,
    pub groups_header: String,
    pub retention: Option<Span>,
    /// An OpenTelemetry collector, over HTTP.
    pub otlp_endpoint: Option<Address>,
}

impl Default for ServeSettings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8700).into(),
            public_url: None,
            tls: None,
            workers: const { NonZeroUsize::new(2400).unwrap() },
            max_queued: 20_000,
            max_queued_per_user: 2000,
            max_body: Size::mebibytes(4),
            client_timeout: Span::seconds(20),
            drain_timeout: Span::seconds(60),
            user_header: "X-Forwarded-User".to_owned(),
            groups_header: "X-Forwarded-Groups".to_owned(),
            retention: None,
            otlp_endpoint: None,
        }
    }
}

/// PEM files.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Config {
    pub fn server_identity(&self) -> Result<Option<Identity>, Fault> {
        let read = |TlsSettings { certificate, key }: &TlsSettings| {
            Identity::read(&self.source.resolve(certificate), &self.source.resolve(key))
                .map_err(|fault| fault.at(self.source.place(&["serve", "tls"])))
        };
        self.settings.serve.tls.as_ref().map(read).transpose()
    }
}

/// The config's `[approvals]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalSettings {
    /// Tools that the person who asked may not approve, and that no `auto_approve` covers.
    pub second_person: Selection,
    pub expire_after: Span,
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        Self { second_person: Selection::default(), expire_after: Span::seconds(24 * 60 * 60) }
    }
}

/// The config's `[budgets]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetSettings {
    pub session_tokens: Option<NonZeroU64>,
    /// For each user.
    pub daily_tokens: Option<NonZeroU64>,
}

/// The config's `[brake]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BrakeSettings {
    pub message: String,
    /// Of an agent's last `window` runs that were done or failed.
    pub min_success_rate: Share,
    pub window: NonZeroUsize,
}

impl Default for BrakeSettings {
    fn default() -> Self {
        Self {
            message: "The assistant is paused. Please try again later.".to_owned(),
            min_success_rate: Share(0.5),
            window: const { NonZeroUsize::new(50).unwrap() },
        }
    }
}

/// From 0 to 1.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Share(pub f64);

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        if (0.0..=1.0).contains(&share) {
            Ok(Self(share))
        } else {
            Err(format!("{share} is not from 0 to 1"))
        }
    }
}

/// Who may use an agent or a graph through the server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audience {
    #[serde(default)]
    pub users: Vec<host_core::UserName>,
    #[serde(default)]
    pub groups: Vec<String>,
}
