//! Tools and memory, outside a session.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use host_core::ToolName;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{App, Asked, Body, Path, Query};
use crate::failure::Reply;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Of {
    /// Default: `default`.
    agent: Option<String>,
}

pub(crate) type Arguments = Map<String, Value>;

pub(crate) async fn list(
    Asked { service, caller, .. }: Asked,
    Query(Of { agent }): Query<Of>,
) -> Reply {
    Ok(Json(service.tools(&caller, agent.as_deref()).await?.toolbox.specs().collect::<Vec<_>>())
        .into_response())
}

pub(crate) async fn call(
    Asked { service, caller, key }: Asked,
    Path(tool): Path<ToolName>,
    Query(Of { agent }): Query<Of>,
    Body(arguments): Body<host_core::Json>,
) -> Reply {
    Ok(Json(service.call(&caller, agent.as_deref(), tool, arguments, key.as_deref()).await?)
        .into_response())
}

pub(crate) async fn mcp(
    State(app): State<App>,
    Asked { service, caller, .. }: Asked,
    Query(Of { agent }): Query<Of>,
    request: Request,
) -> Reply {
    let tools = service.tools(&caller, agent.as_deref()).await?;
    Ok(app.mcp.handle(tools, caller.user, request).await.map(axum::body::Body::new))
}

pub(crate) async fn facts(Asked { service, caller, .. }: Asked) -> Reply {
    Ok(Json(service.facts(&caller).await?).into_response())
}

pub(crate) async fn forget(
    Asked { service, caller, .. }: Asked,
    Path(key): Path<String>,
) -> Reply<StatusCode> {
    Ok(service.forget(&caller, &key).await.map(|()| StatusCode::NO_CONTENT)?)
}
