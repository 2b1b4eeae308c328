//! Finds who asked, who approved and what ran, in the journal and the audit log.

use std::collections::HashMap;

use futures::future::try_join_all;
use host_core::{
    Act, Event, EventKind, EventPath, IncidentKind, SessionFilter, SessionId, SessionSummary,
    ToolName, UserName,
};
use host_harness::{Error, Harness};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

const PAGE: u32 = 500;
/// Sessions, which the store then reads in one go.
const READ_AT_ONCE: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Who asked, or who decided.
    pub user: Option<UserName>,
    pub tool: Option<ToolName>,
    /// Anywhere in a record, in any letter case.
    pub text: Option<String>,
    pub incident: Option<Incidents>,
    pub limit: usize,
}

/// Only incidents: of one kind, or of any.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Incidents(Option<IncidentKind>);

impl Incidents {
    const ANY: &str = "any";

    pub fn names() -> impl Iterator<Item = &'static str> {
        std::iter::once(Self::ANY).chain(IncidentKind::ALL.map(IncidentKind::label))
    }

    fn take(self, kind: IncidentKind) -> bool {
        self.0.is_none_or(|wanted| wanted == kind)
    }
}

impl TryFrom<String> for Incidents {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match IncidentKind::ALL.into_iter().find(|kind| kind.label() == name) {
            None if name != Self::ANY => Err(format!(
                "that is no kind of incident: {}",
                host_core::text::suggest(&name, Self::names())
            )),
            kind => Ok(Self(kind)),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Record {
    pub time: Timestamp,
    pub user: UserName,
    pub session: Option<SessionId>,
    pub path: EventPath,
    pub what: &'static str,
    pub tool: Option<ToolName>,
    pub detail: Value,
}

/// From the newest. Sessions are read from the latest, until no older one could add a record.
pub async fn find(harness: &Harness, query: &Query) -> Result<Vec<Record>, Error> {
    let (store, mut found) = (harness.store().await?, Vec::new());
    let keep = |found: &mut Vec<Record>, more: Vec<Record>| {
        found.extend(more.into_iter().filter(|record| query.matches(record)));
        found.sort_by_key(|record| std::cmp::Reverse(record.time));
        found.truncate(query.limit);
        found.get(query.limit.saturating_sub(1)).map(|oldest| oldest.time).max(query.since)
    };
    let (mut until, mut horizon) = (query.until.unwrap_or(Timestamp::MAX), query.since);
    while query.incident.is_none() {
        let acts = store.audited(horizon.unwrap_or(Timestamp::MIN)..until, PAGE).await?;
        let Some(oldest) = acts.last() else { break };
        until = oldest.time;
        horizon = keep(&mut found, acts.into_iter().map(outside).collect());
    }
    // A session is listed by its last change of status, and one that runs has events after that.
    let mut sessions = store
        .sessions(SessionFilter {
            status: Some(host_core::Status::Running),
            ..SessionFilter::latest(u32::MAX)
        })
        .await?;
    let (running, mut before): (std::collections::HashSet<_>, _) =
        (sessions.iter().map(|summary| summary.session.clone()).collect(), None);
    loop {
        sessions.retain(|summary| query.until.is_none_or(|until| summary.started < until));
        for group in sessions.chunks(READ_AT_ONCE) {
            let journals =
                try_join_all(group.iter().map(|summary| store.events(&summary.session, 0))).await?;
            let records = group
                .iter()
                .zip(&journals)
                .flat_map(|(summary, events)| within(summary, events, query.incident));
            horizon = keep(&mut found, records.collect());
        }
        sessions = store
            .sessions(SessionFilter { since: horizon, before, ..SessionFilter::latest(PAGE) })
            .await?;
        let Some(oldest) = sessions.last() else { return Ok(found) };
        before = Some(oldest.updated);
        sessions.retain(|summary| !running.contains(&summary.session));
    }
}

impl Query {
    fn matches(&self, record: &Record) -> bool {
        (self.since.unwrap_or(Timestamp::MIN)..self.until.unwrap_or(Timestamp::MAX))
            .contains(&record.time)
            && self
                .user
                .as_ref()
                .is_none_or(|user| record.user == *user || record.detail["by"] == user.as_str())
            && self.tool.as_ref().is_none_or(|tool| record.tool.as_ref() == Some(tool))
            && self.text.as_ref().is_none_or(|text| holds(&record.detail, &text.to_lowercase()))
    }
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(said) => said.to_lowercase().contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        other => other.to_string().contains(text),
    }
}

fn outside(record: host_core::AuditRecord) -> Record {
    let (what, tool) = match &record.act {
        Act::Read { tool, .. } => ("call", Some(tool.clone())),
        _ => ("change", None),
    };
    Record {
        time: record.time,
        user: record.user,
        session: None,
        path: EventPath::root(),
        what,
        tool,
        detail: json!(record.act),
    }
}

fn within(summary: &SessionSummary, events: &[Event], incident: Option<Incidents>) -> Vec<Record> {
    let (mut records, mut calls) = (Vec::new(), HashMap::new());
    for event in events {
        calls.extend(event.kind.execution().map(|call| (&event.path, call)));
        let call = calls.get(&event.path);
        let (what, detail) = match (&event.kind, event.incident()) {
            (_, found)
                if incident.is_some_and(|wanted| {
                    found.as_ref().is_none_or(|(kind, _)| !wanted.take(*kind))
                }) =>
            {
                continue;
            }
            (EventKind::Decided { by, decision }, found) => (
                found.map_or("answer", |(kind, _)| kind.label()),
                json!({"by": by, "decision": decision, "call": call}),
            ),
            (_, Some((kind, what))) => (
                kind.label(),
                json!({"cause": what, "arguments": call.map(|call| &call.arguments)}),
            ),
            (EventKind::Input { text }, _) if event.path.is_root() => {
                ("message", json!({"text": text, "to": summary.subject}))
            }
            (EventKind::Intent(call), _) => ("call", json!(call)),
            (
                EventKind::Replied { model, usage, .. } | EventKind::Rejected { model, usage, .. },
                _,
            ) => ("request", json!({"model": model, "usage": usage})),
            _ => continue,
        };
        let (user, session, tool) = (
            summary.user.clone(),
            Some(summary.session.clone()),
            call.map(|call| call.tool.clone()),
        );
        records.push(Record {
            time: event.time,
            user,
            session,
            path: event.path.clone(),
            what,
            tool,
            detail,
        });
    }
    records
}
