use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use host_core::{Decision, SessionFilter, SessionId, Status, Subject, UserName, text};
use host_graph::Chart;
use host_harness::Report;
use host_service::{Answer, Refusal, Submission, Update};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Asked, Body, Path, Query};
use crate::failure::{Failure, Reply};

const LONGEST_LIST: u32 = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Message {
    /// Text, or for a graph with an input schema, any JSON.
    input: Value,
    /// Or a graph. Default: the session's own, else `default`.
    agent: Option<String>,
    /// Answer only when the session waits or ends.
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approval {
    /// The question's id, where several are open.
    wait: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Denial {
    wait: Option<u64>,
    /// What to tell the model.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Typed {
    wait: Option<u64>,
    /// For a call: happened, not-happened or again.
    value: Value,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Listing {
    #[schemars(with = "Option<String>")]
    status: Option<Status>,
    /// For an admin.
    #[schemars(with = "Option<String>")]
    user: Option<UserName>,
    /// The `updated` of the last session of the page before.
    #[schemars(with = "Option<String>")]
    before: Option<Timestamp>,
    /// Default 50, and at most 1,000.
    limit: Option<u32>,
}

fn reported(report: Report) -> Reply {
    let is_under_way = matches!(report.status, Status::Queued | Status::Running);
    Ok((if is_under_way { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(report))
        .into_response())
}

pub(crate) async fn me(Asked { service, caller, .. }: Asked) -> Reply<Json<Value>> {
    let agents = service.offers(&caller).await?;
    Ok(Json(
        json!({"agents": agents, "user": caller.user, "groups": caller.groups, "role": caller.role}),
    ))
}

pub(crate) async fn start(asked: Asked, Body(message): Body<Message>) -> Reply {
    submit(asked, None, message).await
}

pub(crate) async fn go_on(
    asked: Asked,
    Path(id): Path<SessionId>,
    Body(message): Body<Message>,
) -> Reply {
    submit(asked, Some(id), message).await
}

async fn submit(
    Asked { service, caller, key }: Asked,
    session: Option<SessionId>,
    message: Message,
) -> Reply {
    let submission = Submission {
        session,
        agent: message.agent,
        input: text::plain(message.input),
        earlier: Vec::new(),
        key,
    };
    let accepted = service.submit(&caller, submission).await?;
    reported(if message.wait { service.settled(&caller, &accepted).await? } else { accepted })
}

pub(crate) async fn list(
    Asked { service, caller, .. }: Asked,
    Query(Listing { status, user, before, limit }): Query<Listing>,
) -> Reply {
    let filter = SessionFilter {
        status,
        user,
        before,
        ..SessionFilter::latest(limit.unwrap_or(50).min(LONGEST_LIST))
    };
    Ok(Json(service.sessions(&caller, filter).await?).into_response())
}

pub(crate) async fn report(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
) -> Reply<Json<Report>> {
    Ok(Json(service.report(&caller, &id).await?))
}

pub(crate) async fn cancel(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
) -> Reply {
    reported(service.cancel(&caller, &id).await?)
}

pub(crate) async fn resume(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
) -> Reply {
    reported(service.resume(&caller, &id).await?)
}

pub(crate) async fn approve(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
    Body(Approval { wait }): Body<Approval>,
) -> Reply {
    reported(service.answer(&caller, &id, wait, Answer::Decision(Decision::Approved)).await?)
}

pub(crate) async fn deny(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
    Body(Denial { wait, reason }): Body<Denial>,
) -> Reply {
    reported(
        service.answer(&caller, &id, wait, Answer::Decision(Decision::Denied { reason })).await?,
    )
}

pub(crate) async fn answer(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
    Body(Typed { wait, value }): Body<Typed>,
) -> Reply {
    reported(service.answer(&caller, &id, wait, Answer::Typed(text::plain(value))).await?)
}

pub(crate) async fn inbox(Asked { service, caller, .. }: Asked) -> Reply {
    Ok(Json(service.inbox(&caller).await?).into_response())
}

/// Each event of the journal has its sequence number as its id. Pieces of a reply are named `text`, and have none.
pub(crate) async fn events(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
    headers: HeaderMap,
) -> Reply {
    let last = crate::routes::text(&headers, "last-event-id")?.map(str::parse::<u64>).transpose();
    let last = last.map_err(|_| Failure::invalid("Last-Event-ID must be the id of an event"))?;
    let follower =
        service.follow(&caller, &id, last.map_or(0, |last| last.saturating_add(1))).await?;
    let stream = futures::stream::unfold(follower, async |mut follower| {
        let event = match follower.next().await.ok()?? {
            Update::Event(event) => {
                sse::Event::default().id(event.sequence.to_string()).json_data(event)
            }
            Update::Text(piece) => sse::Event::default().event("text").json_data(piece),
        };
        Some((event, follower))
    });
    Ok(Sse::new(stream).keep_alive(KeepAlive::default()).into_response())
}

pub(crate) async fn graph(
    Asked { service, caller, .. }: Asked,
    Path(id): Path<SessionId>,
) -> Reply<Json<Chart>> {
    let (events, report) =
        (service.events(&caller, &id).await?, service.report(&caller, &id).await?);
    let definition = match &report.subject {
        Some(Subject::Graph(file)) => {
            service.host.current().await.harness.for_session(&id).await?.config().graph(file).ok()
        }
        _ => None,
    };
    Ok(Json(Chart::of(
        &definition
            .ok_or_else(|| Refusal::NotFound(format!("session {id} has no graph to show")))?,
        &events,
    )))
}
