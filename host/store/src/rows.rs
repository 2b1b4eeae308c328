//! Events and sessions as both databases hold them.

use std::collections::BTreeMap;

use host_core::{
    Digest, Event, EventKind, FORMAT_VERSION, Json, SessionFilter, SessionId, SessionSummary,
    StoreError, text,
};
use jiff::Timestamp;

use crate::Failure;

/// A value of this many bytes is stored apart, once however often it occurs.
const LARGE: usize = 512;
const TITLE_CHARACTERS: usize = 80;

/// The sessions that may be pruned, where `$1` is a time.
pub(crate) const ENDED: &str =
    "updated < $1 AND status IN ('done', 'partial', 'failed', 'cancelled')";

/// Adds to what the user `$1` has spent on the day `$2`.
pub(crate) const CHARGE: &str = "INSERT INTO spending VALUES ($1, $2, $3) ON CONFLICT (\"user\", day) DO UPDATE SET tokens = spending.tokens + excluded.tokens";

pub(crate) struct EventRow {
    pub(crate) sequence: i64,
    pub(crate) version: i64,
    pub(crate) time: i64,
    pub(crate) path: String,
    pub(crate) kind: String,
    /// A JSON list of [position, digest]: the large values that `kind` holds as null.
    pub(crate) blobs: Option<String>,
}

/// What one append stores.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) rows: Vec<EventRow>,
    /// By digest.
    pub(crate) values: BTreeMap<String, Json>,
    pub(crate) tokens: i64,
    pub(crate) summary: Summary,
}

/// What changes in the session's own row, which is a fold of its events kept so that listing need not read them.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) status: Option<String>,
    pub(crate) updated: Option<i64>,
    // These are kept from the first event that has them.
    pub(crate) started: Option<i64>,
    pub(crate) user: Option<String>,
    pub(crate) subject: Option<String>,
    pub(crate) release: Option<String>,
    pub(crate) title: Option<String>,
    /// Empty for a message that has come through no server.
    pub(crate) queue: Option<String>,
}

impl Batch {
    pub(crate) fn of(events: &[Event]) -> Result<Self, Failure> {
        let mut batch = Self::default();
        for event in events {
            batch.tokens +=
                i64::from(u32::try_from(event.kind.usage().total()).unwrap_or(u32::MAX));
            batch.summary.add(event);
            let (mut kind, mut blobs) = (event.kind.clone(), Vec::new());
            for (position, value) in kind
                .values_mut()
                .into_iter()
                .enumerate()
                .filter(|(_, value)| value.as_str().len() >= LARGE)
            {
                let digest = Digest::of(value.as_str()).to_string();
                batch.values.insert(digest.clone(), std::mem::replace(value, Json::null()));
                blobs.push((position, digest));
            }
            batch.rows.push(EventRow {
                sequence: event.sequence.try_into()?,
                version: event.version.into(),
                time: event.time.as_microsecond(),
                path: event.path.to_string(),
                kind: serde_json::to_string(&kind)?,
                blobs: (!blobs.is_empty()).then(|| serde_json::to_string(&blobs)).transpose()?,
            });
        }
        Ok(batch)
    }
}

impl Summary {
    fn add(&mut self, event: &Event) {
        let Some(status) = event.status() else { return };
        (self.status, self.updated) = (Some(status.to_string()), Some(event.time.as_microsecond()));
        match &event.kind {
            EventKind::Started(start) => {
                (self.started, self.user, self.subject) =
                    (self.updated, Some(start.user.to_string()), Some(start.subject.to_string()));
                self.release = start.runs_on.as_ref().map(ToString::to_string);
            }
            EventKind::Input { text } => {
                self.title
                    .get_or_insert_with(|| text::clip(text, TITLE_CHARACTERS).replace('\0', " "));
                self.queue = Some(String::new());
            }
            EventKind::Queued { queue, .. } => self.queue = Some(queue.clone()),
            _ => {}
        }
    }
}

impl EventRow {
    /// Each large value's position and digest.
    pub(crate) fn blobs(&self) -> Result<Vec<(usize, String)>, Failure> {
        Ok(self.blobs.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// `values` has those that it names, by digest.
    pub(crate) fn event(
        &self,
        session: &SessionId,
        values: &BTreeMap<String, Json>,
    ) -> Result<Event, Failure> {
        let version = require_known(self.version, || format!("session {session}"))?;
        let mut kind: EventKind = serde_json::from_str(&self.kind)?;
        let mut places = kind.values_mut();
        for (position, digest) in self.blobs()? {
            **places.get_mut(position).ok_or("an event lacks a place for its value")? =
                values.get(&digest).ok_or("a value is missing")?.clone();
        }
        let (sequence, time) = (self.sequence.try_into()?, Timestamp::from_microsecond(self.time)?);
        Ok(Event {
            version,
            session: session.clone(),
            sequence,
            time,
            path: self.path.as_str().into(),
            kind,
        })
    }
}

/// Refuses a row that a later host has written.
pub(crate) fn require_known(version: i64, what: impl FnOnce() -> String) -> Result<u32, Failure> {
    match version.try_into()? {
        found if found > FORMAT_VERSION => {
            Err(StoreError::TooNew { what: what(), found, known: FORMAT_VERSION }.into())
        }
        known => Ok(known),
    }
}

pub(crate) enum Parameter {
    Text(String),
    Number(i64),
}

/// A query's end, from the conditions on, with its parameters. `SessionFilter::is_unowned` is not among them.
pub(crate) fn selection(filter: &SessionFilter) -> (String, Vec<Parameter>) {
    fn text(value: Option<impl ToString>) -> Option<Parameter> {
        value.map(|value| Parameter::Text(value.to_string()))
    }
    let time = |time: Option<Timestamp>| time.map(|time| Parameter::Number(time.as_microsecond()));
    let conditions = [
        ("id =", text(filter.session.as_ref())),
        ("\"user\" =", text(filter.user.as_ref())),
        ("status =", text(filter.status)),
        ("queue =", text(filter.queue.as_ref())),
        ("release =", text(filter.release.as_ref())),
        ("updated >=", time(filter.since)),
        ("updated <", time(filter.before)),
    ];
    let given = conditions.into_iter().filter_map(|(test, value)| Some((test, value?)));
    let (tests, mut values): (String, Vec<_>) = (1..)
        .zip(given)
        .map(|(number, (test, value))| (format!(" AND {test} ${number}"), value))
        .unzip();
    values.push(Parameter::Number(filter.limit.into()));
    (format!("updated IS NOT NULL{tests} ORDER BY updated DESC LIMIT ${}", values.len()), values)
}

/// From a session's row, read by the names of its columns.
pub(crate) fn summary(
    text: impl Fn(&str) -> Result<Option<String>, Failure>,
    number: impl Fn(&str) -> Result<i64, Failure>,
    owned: bool,
) -> Result<SessionSummary, Failure> {
    let filled = |column| text(column).map(Option::unwrap_or_default);
    Ok(SessionSummary {
        session: filled("id")?.parse()?,
        status: serde_json::from_value(filled("status")?.into())?,
        owned,
        user: filled("user")?.parse()?,
        subject: filled("subject")?,
        release: text("release")?.map(|name| name.parse()).transpose()?,
        title: filled("title")?,
        tokens: number("tokens")?.try_into()?,
        started: Timestamp::from_microsecond(number("started")?)?,
        updated: Timestamp::from_microsecond(number("updated")?)?,
    })
}
