//! What an operator watches, and the brake.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use host_core::{ToolName, UserName};
use host_harness::{Brake, Braked, Config, Error};
use host_ops::doctor::{self, Contact};
use host_ops::{audit, stats};
use host_service::Refusal;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{App, Asked, Body, Query};
use crate::failure::{Failure, Reply};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Reach {
    /// Contact no model, server or database.
    #[serde(default)]
    offline: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Search {
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    until: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    user: Option<UserName>,
    #[schemars(with = "Option<String>")]
    tool: Option<ToolName>,
    text: Option<String>,
    /// retry, fallback, breaker, denial, approval or any.
    #[schemars(with = "Option<String>")]
    incident: Option<host_ops::audit::Incidents>,
    /// Default: 100.
    limit: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Braking {
    #[schemars(with = "Option<String>")]
    tool: Option<ToolName>,
    agent: Option<String>,
    /// What users are told.
    #[schemars(length(max = 1000))]
    message: Option<String>,
}

pub(crate) async fn ready(State(app): State<App>) -> Reply<&'static str> {
    app.service.ready().await?.harness.store().await?.flush().await?;
    Ok("ok")
}

pub(crate) async fn metrics(Asked { service, .. }: Asked) -> Reply<impl IntoResponse> {
    Ok((
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        service.metrics().await?,
    ))
}

pub(crate) async fn doctor(
    Asked { service, .. }: Asked,
    Query(Reach { offline }): Query<Reach>,
) -> Reply<Json<doctor::Report>> {
    let config = service.host.current().await.harness.config().clone();
    let contact = if offline { Contact::Offline } else { Contact::Online };
    let examine = move || {
        tokio::runtime::Handle::current().block_on(doctor::examine(
            Config::find(config.path(), config.user_dirs.clone()),
            contact,
        ))
    };
    Ok(Json(
        tokio::task::spawn_blocking(examine)
            .await
            .map_err(|crash| Refusal::Unavailable(crash.to_string()))?,
    ))
}

pub(crate) async fn stats(Asked { service, .. }: Asked) -> Reply<Json<stats::Stats>> {
    Ok(Json(stats::gather(&service.host.current().await.harness, stats::SESSIONS).await?))
}

pub(crate) async fn audit(
    Asked { service, .. }: Asked,
    Query(search): Query<Search>,
) -> Reply<Json<Vec<audit::Record>>> {
    let Search { since, until, user, tool, text, incident, limit } = search;
    let query = audit::Query {
        since,
        until,
        user,
        tool,
        text,
        incident,
        limit: limit.unwrap_or(100).into(),
    };
    Ok(Json(audit::find(&service.host.current().await.harness, &query).await?))
}

pub(crate) async fn brakes(Asked { service, .. }: Asked) -> Json<Vec<Brake>> {
    Json(service.brakes.list())
}

pub(crate) async fn brake(
    Asked { service, caller, .. }: Asked,
    Body(Braking { tool, agent, message }): Body<Braking>,
) -> Reply<Json<Brake>> {
    let on = Braked::of(tool, agent).map_err(|fault| Failure::invalid(fault.message))?;
    match service.host.current().await.harness.brake(on, message, &caller.user).await {
        Err(Error::Usage(faults)) => Err(Failure::invalid(faults)),
        braked => Ok(Json(braked?)),
    }
}

pub(crate) async fn release(
    Asked { service, caller, .. }: Asked,
    Body(Braking { tool, agent, .. }): Body<Braking>,
) -> Reply<StatusCode> {
    let on = Braked::of(tool, agent).map_err(|fault| Failure::invalid(fault.message))?;
    Ok(service.brakes.release(&on, &caller.user).await.map(|()| StatusCode::NO_CONTENT)?)
}
