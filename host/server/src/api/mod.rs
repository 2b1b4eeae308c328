//! The handlers, and what they take from a request.

pub(crate) mod admin;
pub(crate) mod chat;
pub(crate) mod sessions;
pub(crate) mod tools;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use host_service::{Caller, Refusal, Service};
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Reply};

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) service: Arc<Service>,
    pub(crate) document: Arc<serde_json::Value>,
    pub(crate) public_url: Arc<str>,
    pub(crate) mcp: host_mcp::Http,
}

/// What nearly every handler needs.
pub(crate) struct Asked {
    service: Arc<Service>,
    caller: Caller,
    /// The request's `Idempotency-Key`.
    key: Option<String>,
}

impl FromRequestParts<App> for Asked {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let key = crate::routes::text(&parts.headers, "idempotency-key")?
            .filter(|key| !key.is_empty())
            .map(str::to_owned);
        Ok(Self {
            service: Arc::clone(&app.service),
            caller: parts.extensions.remove().ok_or(Refusal::Unknown)?,
            key,
        })
    }
}

/// JSON, whatever the content type says. No body is an empty object.
pub(crate) struct Body<T>(T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &App) -> Reply<Self> {
        let bytes = Bytes::from_request(request, app).await.map_err(Failure::invalid)?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(if json.is_empty() { b"{}" } else { json })
            .map(Self)
            .map_err(|error| Failure::invalid(format!("the body is wrong: {error}")))
    }
}

// These two differ from axum's own only in refusing with JSON.

pub(crate) struct Path<T>(T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        axum::extract::Path::from_request_parts(parts, app)
            .await
            .map(|path| Self(path.0))
            .map_err(Failure::invalid)
    }
}

pub(crate) struct Query<T>(T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Reply<Self> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(Failure::invalid)
    }
}
