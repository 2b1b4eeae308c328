//! The one list of routes. The router, its access checks and the OpenAPI document are made from it.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use host_service::{Refusal, Role, Service};
use schemars::{JsonSchema, Schema};

use crate::api::{App, admin, chat, sessions, tools};
use crate::failure::{Failure, Reply};
use crate::openapi::{self, schema};

pub(crate) struct Route {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    /// `None` where it tells nothing, and so needs no token.
    pub(crate) role: Option<Role>,
    pub(crate) summary: &'static str,
    pub(crate) body: Option<Schema>,
    pub(crate) query: Option<Schema>,
    handler: MethodRouter<App>,
}

impl Route {
    fn new<T: 'static>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<T, App>,
    ) -> Self {
        let handler =
            on(MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET), handler);
        Self { method, path, role: Some(Role::User), summary, body: None, query: None, handler }
    }

    fn needs(self, role: Option<Role>) -> Self {
        Self { role, ..self }
    }

    fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(schema::<T>()), ..self }
    }

    fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(schema::<T>()), ..self }
    }
}

fn routes() -> Vec<Route> {
    let operator = Some(Role::Admin);
    vec![
        Route::new(Method::GET, "/healthz", "Whether the process runs.", async || "ok").needs(None),
        Route::new(Method::GET, "/readyz", "Whether it takes work.", admin::ready).needs(None),
        Route::new(Method::GET, "/openapi.json", "This document.", async |app: State<App>| {
            Json(Arc::clone(&app.document))
        }),
        Route::new(
            Method::GET,
            "/v1/me",
            "The caller, and the agents and graphs that they may run.",
            sessions::me,
        ),
        Route::new(Method::POST, "/v1/sessions", "Starts a session.", sessions::start)
            .body::<sessions::Message>(),
        Route::new(Method::GET, "/v1/sessions", "Lists sessions, from the latest.", sessions::list)
            .query::<sessions::Listing>(),
        Route::new(Method::GET, "/v1/sessions/{id}", "Where a session stands.", sessions::report),
        Route::new(
            Method::POST,
            "/v1/sessions/{id}/messages",
            "Continues a session.",
            sessions::go_on,
        )
        .body::<sessions::Message>(),
        Route::new(
            Method::POST,
            "/v1/sessions/{id}/cancel",
            "Cancels a session.",
            sessions::cancel,
        ),
        Route::new(
            Method::POST,
            "/v1/sessions/{id}/resume",
            "Goes on with a session that failed or was cancelled.",
            sessions::resume,
        ),
        Route::new(
            Method::POST,
            "/v1/sessions/{id}/approve",
            "Allows the call that a session waits on.",
            sessions::approve,
        )
        .body::<sessions::Approval>(),
        Route::new(Method::POST, "/v1/sessions/{id}/deny", "Refuses it.", sessions::deny)
            .body::<sessions::Denial>(),
        Route::new(
            Method::POST,
            "/v1/sessions/{id}/answer",
            "Answers a graph, or settles an unknown outcome.",
            sessions::answer,
        )
        .body::<sessions::Typed>(),
        Route::new(
            Method::GET,
            "/v1/sessions/{id}/events",
            "Server-sent events after Last-Event-ID, until the session waits or ends.",
            sessions::events,
        ),
        Route::new(
            Method::GET,
            "/v1/sessions/{id}/graph",
            "A session's graph, with the path that it took.",
            sessions::graph,
        ),
        Route::new(
            Method::GET,
            "/v1/approvals",
            "The open questions that the caller may answer.",
            sessions::inbox,
        ),
        Route::new(Method::GET, "/v1/tools", "An agent's tools.", tools::list).query::<tools::Of>(),
        Route::new(
            Method::POST,
            "/v1/tools/{name}",
            "Calls a tool that needs no approval.",
            tools::call,
        )
        .query::<tools::Of>()
        .body::<tools::Arguments>(),
        Route::new(Method::POST, "/mcp", "MCP over streamable HTTP.", tools::mcp)
            .query::<tools::Of>()
            .body::<tools::Arguments>(),
        Route::new(Method::GET, "/v1/memory", "What is remembered of the caller.", tools::facts),
        Route::new(Method::DELETE, "/v1/memory/{key}", "Deletes a fact.", tools::forget),
        Route::new(
            Method::GET,
            "/v1/models",
            "Agents and graphs, as OpenAI lists models.",
            chat::models,
        ),
        Route::new(Method::POST, "/v1/chat/completions", "An agent as a model.", chat::complete)
            .body::<chat::Chat>(),
        Route::new(Method::GET, "/metrics", "Metrics for Prometheus.", admin::metrics)
            .needs(operator),
        Route::new(
            Method::GET,
            "/v1/doctor",
            "Doctor's report, with each plugin and its grants.",
            admin::doctor,
        )
        .query::<admin::Reach>()
        .needs(operator),
        Route::new(
            Method::GET,
            "/v1/stats",
            "Failures, retries and cost by node and by model.",
            admin::stats,
        )
        .needs(operator),
        Route::new(Method::GET, "/v1/audit", "Searches the records.", admin::audit)
            .query::<admin::Search>()
            .needs(operator),
        Route::new(Method::GET, "/v1/brakes", "The brakes that are on.", admin::brakes)
            .needs(operator),
        Route::new(
            Method::POST,
            "/v1/brakes",
            "Stops a tool, an agent or, with neither, everything.",
            admin::brake,
        )
        .body::<admin::Braking>()
        .needs(operator),
        Route::new(Method::POST, "/v1/brakes/release", "Releases a brake.", admin::release)
            .body::<admin::Braking>()
            .needs(operator),
    ]
}

pub(crate) fn router(service: &Arc<Service>, url: &str) -> Router {
    let routes = routes();
    let public_url =
        service.settings.public_url.as_ref().map_or_else(|| url.to_owned(), ToString::to_string);
    let app = App {
        service: Arc::clone(service),
        document: openapi::document(&routes).into(),
        mcp: host_mcp::Http {
            origin: origin_of(&public_url).into(),
            stopping: service.stopping.clone(),
            tasks: service.tasks.clone(),
            draining: service.draining.clone(),
        },
        public_url: public_url.into(),
    };
    let add = |router: Router<App>, route: Route| match route.role {
        Some(role) => router.route(
            route.path,
            route.handler.route_layer(from_fn_with_state((Arc::clone(service), role), admit)),
        ),
        None => router.route(route.path, route.handler),
    };
    let missing = async || {
        Failure::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
    };
    let unlimited = axum::extract::DefaultBodyLimit::disable();
    routes
        .into_iter()
        .fold(crate::console::router(), add)
        .fallback(missing)
        .layer(unlimited)
        .with_state(app)
}

/// With its port, without which rmcp would take any.
fn origin_of(address: &str) -> String {
    match url::Url::parse(address).map(|url| url.origin()) {
        Ok(url::Origin::Tuple(scheme, host, port)) => format!("{scheme}://{host}:{port}"),
        Ok(url::Origin::Opaque(_)) | Err(_) => address.to_owned(),
    }
}

/// Checks the token before it reads the body, and that within limits of size and time.
async fn admit(
    State((service, role)): State<(Arc<Service>, Role)>,
    request: Request,
    next: Next,
) -> Reply {
    let (mut parts, body) = request.into_parts();
    let (settings, headers) = (&service.settings, &parts.headers);
    let bearer =
        text(headers, header::AUTHORIZATION.as_str())?.and_then(|value| value.split_once(' '));
    let (_, secret) = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or(Refusal::Unknown)?;
    let caller = service
        .authenticate(
            secret.trim(),
            text(headers, &settings.user_header)?,
            text(headers, &settings.groups_header)?,
        )
        .await?;
    caller.require(role)?;
    let body =
        tokio::time::timeout(settings.client_timeout.0, to_bytes(body, settings.max_body.0)).await;
    let body = body.map_err(|_| {
        Failure::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {}", settings.client_timeout),
        )
    })?;
    let body = body.map_err(|_| {
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body must be whole, and at most {}", settings.max_body),
        )
    })?;
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, Body::from(body))).await)
}

/// A header that comes twice may be one from a client and one from its proxy, so neither is believed.
pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Reply<Option<&'a str>> {
    match headers.get_all(name).iter().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [value] if let Ok(text) = str::from_utf8(value.as_bytes()) => Ok(Some(text)),
        _ => Err(Failure::invalid(format!("the header {name} must come once, in UTF-8"))),
    }
}
