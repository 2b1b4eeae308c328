//! Logs, metrics and traces, all made from a session's events. None holds what was said.

mod metrics;
mod traces;

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use host_core::{
    Event, EventKind, EventPath, Fault, MODEL_LABEL, Observer, Outcome, SessionId, Status, Usage,
    UserName,
};
use host_harness::{Config, Report};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::metrics::Metrics;
use self::traces::Exporter;
use crate::{Refusal, Service, Update};

/// One line of JSON on standard error. `fields` is an object.
pub fn log(level: &str, message: &str, fields: Value) {
    let mut line = json!({"time": Timestamp::now(), "level": level, "message": message});
    if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), fields) {
        line.extend(fields);
    }
    // With standard error gone, there is nowhere left to say so.
    drop(std::io::stderr().write_all(format!("{line}\n").as_bytes()));
}

pub(crate) struct Telemetry {
    metrics: Metrics,
    exporter: Option<Exporter>,
}

impl Telemetry {
    pub(crate) fn new(config: &Config) -> Result<Self, Fault> {
        let exporter = config
            .settings
            .serve
            .otlp_endpoint
            .as_ref()
            .map(|address| Exporter::new(address, config))
            .transpose()?;
        Ok(Self {
            metrics: Metrics::new().map_err(|error| {
                Fault::new(format!("the metrics cannot be set up: {error}"), "report this as a bug")
            })?,
            exporter,
        })
    }
}

/// A request to a model, a call to a tool, or a whole run.
struct Operation {
    kind: Kind,
    name: String,
    began: Timestamp,
    ended: Timestamp,
    outcome: String,
    has_failed: bool,
    usage: Usage,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Run,
    Model,
    Tool,
}

/// Watches one stretch of one session.
pub(crate) struct Watcher {
    service: Arc<Service>,
    user: UserName,
    began: Timestamp,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    session: Option<SessionId>,
    /// When each scope last had an event, which is when its next request was sent.
    latest: HashMap<String, Timestamp>,
    calls: HashMap<EventPath, (String, Timestamp)>,
    /// Kept only for a trace.
    operations: Vec<Operation>,
}

impl Service {
    pub(crate) fn watcher(self: &Arc<Self>, user: UserName) -> Watcher {
        Watcher { service: Arc::clone(self), user, began: Timestamp::now(), seen: Mutex::default() }
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String, Refusal> {
        let breakers = self.host.current().await.harness.breakers();
        let (queued, running) = {
            let pool = self.pool();
            (pool.queue.queued, pool.queue.running)
        };
        let text =
            self.telemetry.metrics.render(queued, running, &breakers, self.brakes.list().len());
        text.map_err(|error| Refusal::Unavailable(error.to_string()))
    }
}

impl Watcher {
    pub(crate) fn finish(&self, agent: &str, report: &Report) {
        let (name, outcome) = (agent.to_owned(), report.status.to_string());
        let run = Operation {
            kind: Kind::Run,
            name,
            began: self.began,
            ended: Timestamp::now(),
            outcome,
            has_failed: report.status == Status::Failed,
            usage: Usage::default(),
        };
        let Telemetry { metrics, exporter } = &self.service.telemetry;
        if report.status != Status::Queued {
            metrics.count(&run);
        }
        if let Some(exporter) = exporter {
            self.service.tasks.spawn(exporter.send(&report.session, &run, &self.seen().operations));
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, event: &Event) {
        let (level, message) = match (&event.kind, event.incident()) {
            (EventKind::Queued { .. }, _) => ("info", "queued".to_owned()),
            (EventKind::Stopped(ending), _) => (
                if ending.status == Status::Failed { "error" } else { "info" },
                ending.status.to_string(),
            ),
            (EventKind::Unanswered { halt, .. }, _) => ("warning", format!("no reply: {halt}")),
            (_, Some((kind, what))) => {
                self.service.telemetry.metrics.count_incident(kind.label());
                // A tool's error may quote its arguments, or what a person or a server said.
                let message = match &event.kind {
                    EventKind::Incident(incident)
                        if incident.subject().starts_with(MODEL_LABEL) =>
                    {
                        what
                    }
                    EventKind::Incident(incident) => {
                        format!("{}: {}", kind.label(), incident.subject())
                    }
                    _ => kind.label().to_owned(),
                };
                ("warning", message)
            }
            _ => return,
        };
        log(
            level,
            &message,
            json!({"session": event.session, "user": self.user, "path": event.path}),
        );
    }
}

impl Seen {
    /// The operation that this event ends, if any.
    fn take(&mut self, event: &Event) -> Option<Operation> {
        self.session.get_or_insert_with(|| event.session.clone());
        let latest = self
            .latest
            .insert(event.path.enclosing_scope().to_owned(), event.time)
            .unwrap_or(event.time);
        let (kind, (name, began), outcome) = match &event.kind {
            EventKind::Intent(call) => {
                return self
                    .calls
                    .insert(event.path.clone(), (call.tool.to_string(), event.time))
                    .and(None);
            }
            EventKind::Finished { outcome, .. } => {
                (Kind::Tool, self.calls.remove(&event.path)?, outcome.label())
            }
            EventKind::Replied { model, .. } => (Kind::Model, (model.clone(), latest), "ok"),
            EventKind::Summarised { model, .. } if !model.is_empty() => {
                (Kind::Model, (model.clone(), latest), "ok")
            }
            EventKind::Rejected { model, .. } => (Kind::Model, (model.clone(), latest), "unusable"),
            _ => return None,
        };
        Some(Operation {
            kind,
            name,
            began,
            ended: event.time,
            outcome: outcome.to_owned(),
            has_failed: matches!(
                event.kind,
                EventKind::Rejected { .. } | EventKind::Finished { outcome: Outcome::Error(_), .. }
            ),
            usage: event.kind.usage(),
        })
    }
}

impl Observer for Watcher {
    fn event(&self, event: &Event) {
        let (mut seen, telemetry) = (self.seen(), &self.service.telemetry);
        if let Some(operation) = seen.take(event) {
            telemetry.metrics.count(&operation);
            seen.operations.extend(telemetry.exporter.is_some().then_some(operation));
        }
        self.note(event);
        self.service.hub.publish(&event.session, || Update::Event(event.clone().into()));
    }

    fn text(&self, _: &EventPath, piece: &str) {
        if let Some(session) = &self.seen().session {
            self.service.hub.publish(session, || Update::Text(piece.into()));
        }
    }
}
