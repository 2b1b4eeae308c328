//! Sessions and their timelines.

use host_core::{
    Decision, Event, EventKind, Form, Next, Question, SessionId, SessionState, SessionSummary,
    Shares, Status, Transition, Usage, Workspace, text,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use host_harness::Fact;

use super::{glimpse, outcome, table};
use host_core::text::one_line;

pub(crate) fn sessions(sessions: &[SessionSummary]) -> String {
    let header = ["SESSION", "STATUS", "UPDATED", "TOKENS", "RUNS", "MESSAGE"].map(str::to_owned);
    let rows = sessions.iter().map(|session| {
        let is_interrupted = session.status == Status::Running && !session.owned;
        [
            session.session.to_string(),
            if is_interrupted { "interrupted".to_owned() } else { session.status.to_string() },
            local_time(session.updated),
            session.tokens.to_string(),
            session.subject.clone(),
            glimpse(&session.title, 60),
        ]
    });
    table(std::iter::once(header).chain(rows)).join("\n")
}

pub(crate) fn audit(records: &[host_ops::audit::Record]) -> String {
    let header = ["TIME", "USER", "SESSION", "PATH", "WHAT", "TOOL", "DETAIL"].map(str::to_owned);
    let rows = records.iter().map(|record| {
        let (session, tool) = (text::list(&record.session), text::list(&record.tool));
        [
            local_time(record.time),
            record.user.to_string(),
            session,
            record.path.to_string(),
            record.what.to_owned(),
            tool,
            glimpse(&record.detail.to_string(), 300),
        ]
    });
    table(std::iter::once(header).chain(rows)).join("\n")
}

pub(crate) fn tokens_of_serve(tokens: &[host_service::Token]) -> String {
    let header = ["NAME", "ROLE", "CREATED", "GROUPS"].map(str::to_owned);
    let rows = tokens.iter().map(|token| {
        let role = format!("{}{}", token.role, if token.proxy { ", proxy" } else { "" });
        [token.name.to_string(), role, local_time(token.created), text::list(&token.groups)]
    });
    table(std::iter::once(header).chain(rows)).join("\n")
}

pub(crate) fn brake(brake: &host_harness::Brake) -> String {
    format!(
        "The brake is on {}, set by {} at {}: {}",
        brake.on,
        brake.by,
        local_time(brake.since),
        one_line(&brake.message)
    )
}

pub(crate) fn facts(facts: &[Fact]) -> String {
    let header = ["KEY", "WRITTEN", "VALUE"].map(str::to_owned);
    let rows = facts
        .iter()
        .map(|fact| [one_line(&fact.key), local_time(fact.written), one_line(&fact.value)]);
    table(std::iter::once(header).chain(rows)).join("\n")
}

pub(crate) fn trace(id: &SessionId, events: &[Event]) -> String {
    let session = SessionState::fold(events.iter().cloned());
    let started = events.first().map(|event| event.time).unwrap_or_default();
    let heading = format!(
        "Session {id}: {}, begun {}, {}",
        session.status,
        local_time(started),
        tokens(session.usage)
    );
    format!("{heading}\n{}", timeline(events))
}

pub(crate) fn timeline(events: &[Event]) -> String {
    let rows = events.iter().map(|event| {
        let (what, detail) = describe(&event.kind);
        let elapsed = event.time.duration_since(events[0].time).as_secs_f64();
        [format!("{elapsed:>8.3}s"), event.path.to_string(), what.to_owned(), detail]
    });
    table(rows).join("\n")
}

pub(super) fn tokens(usage: Usage) -> String {
    let cached = if usage.cached_tokens > 0 {
        format!(" ({} cached)", usage.cached_tokens)
    } else {
        String::new()
    };
    let cost = if usage.cost > 0.0 { format!(", cost {:.6}", usage.cost) } else { String::new() };
    format!("{} tokens in{cached}, {} out{cost}", usage.input_tokens, usage.output_tokens)
}

/// A server counts only the whole, so each part is given its share of the bytes.
fn spent(usage: Usage, shares: Shares) -> String {
    let Shares { instructions, tools, conversation, results } = shares;
    let parts = [
        ("instructions", instructions),
        ("tools", tools),
        ("conversation", conversation),
        ("results", results),
    ];
    let parts = parts.into_iter().filter(|(_, bytes)| *bytes > 0).map(|(what, bytes)| {
        format!("{what} {:.0}", usage.input_tokens as f64 * bytes as f64 / shares.total() as f64)
    });
    if shares.total() == 0 {
        tokens(usage)
    } else {
        format!("{} [{}]", tokens(usage), text::list(parts))
    }
}

fn describe(event: &EventKind) -> (&'static str, String) {
    let mounted =
        |workspace: &Workspace| format!("{} {}", workspace.access, workspace.path.display());
    match event {
        EventKind::Started(start) => {
            let facts = [
                Some(start.subject.to_string()),
                Some(format!("for {}", start.user)),
                start.runs_on.as_ref().map(|release| format!("on {release}")),
                start.workspace.as_ref().map(mounted),
            ];
            ("started", text::list(facts.into_iter().flatten()))
        }
        EventKind::Mounted(workspace) => ("mounted", mounted(workspace)),
        EventKind::Input { text } => ("input", glimpse(text, 200)),
        EventKind::Imported(speeches) => ("imported", text::count(speeches.len(), "message")),
        EventKind::Queued { .. } => ("queued", String::new()),
        EventKind::Framed { instructions, .. } => ("told", glimpse(&instructions.plain(), 200)),
        EventKind::Resumed => ("resumed", String::new()),
        EventKind::Configured(setup) => ("model", setup.model.clone()),
        EventKind::Replied { reply, usage, model, shares } => {
            let said = match reply.calls.is_empty() {
                true => glimpse(&reply.text, 200),
                false => format!("calls {}", text::list(reply.calls.iter().map(|call| &call.tool))),
            };
            ("reply", format!("{model} {}: {said}", spent(*usage, *shares)))
        }
        EventKind::Incident(incident) => ("incident", glimpse(&incident.to_string(), 400)),
        EventKind::Unanswered { model, halt } => {
            ("no reply", format!("{model}: {}", glimpse(&halt.to_string(), 400)))
        }
        EventKind::OutOfTime => ("deadline", String::new()),
        EventKind::Window { tokens } => ("window", format!("{tokens} tokens")),
        EventKind::Overflowed { bytes, cause } => {
            ("overflow", format!("at {bytes} bytes: {}", glimpse(cause, 200)))
        }
        EventKind::Shrunk { through, to: Form::Line } => {
            ("shrunk", format!("results up to step {through}, to a line each"))
        }
        EventKind::Shrunk { through, to: Form::Preview } => {
            ("shrunk", format!("what is large up to step {through}, to previews"))
        }
        EventKind::Summarised { through, summary, usage, .. } => (
            "summary",
            format!("up to step {through}, {}: {}", tokens(*usage), glimpse(summary, 200)),
        ),
        EventKind::NotSummarised { cause, .. } => {
            ("summary", format!("failed: {}", glimpse(cause, 200)))
        }
        EventKind::Remembered(facts) => ("memory", glimpse(&text::list(facts.keys()), 200)),
        EventKind::Rejected { problem, usage, .. } => {
            ("rejected", format!("{}: {}", tokens(*usage), glimpse(problem, 200)))
        }
        EventKind::LimitReached { reason } => ("limit", reason.clone()),
        EventKind::Asked(Question::Approval { execution }) => {
            ("asked", format!("approval of {}", execution.tool))
        }
        EventKind::Asked(Question::UnknownOutcome { execution, cause, .. }) => (
            "asked",
            format!(
                "the outcome of {}, which {}",
                execution.tool,
                glimpse(&cause.to_string(), 200)
            ),
        ),
        EventKind::Asked(Question::Value { text, .. }) => ("asked", glimpse(text, 200)),
        EventKind::Entered { graph } => ("graph", graph.short()),
        EventKind::Transition(Transition { node, error, writes, next }) => {
            let to = match next {
                Next::Node(name) => name.clone(),
                Next::Branches { starts, .. } => text::list(starts),
                Next::End(_) | Next::Answer(_) => "end".to_owned(),
                Next::Nowhere => "nowhere".to_owned(),
            };
            let error = error.as_ref().map(|kind| format!(" ({kind})")).unwrap_or_default();
            ("node", format!("{node}{error} → {to} {}", glimpse(writes.as_str(), 200)))
        }
        EventKind::Joined { writes } => ("joined", glimpse(writes.as_str(), 200)),
        EventKind::Cached(value) => ("cached", glimpse(value.as_str(), 200)),
        EventKind::Decided { by, decision } => {
            ("decided", format!("by {by}: {}", decided(decision)))
        }
        EventKind::Intent(execution) => (
            "call",
            format!(
                "{} {} [{}]",
                execution.tool,
                glimpse(execution.arguments.as_str(), 200),
                execution.effect
            ),
        ),
        EventKind::Finished { outcome: result, requests } => {
            let requests = requests.iter().map(|sent| {
                format!("; {} → {}", glimpse(&sent.request, 100), glimpse(&sent.result, 60))
            });
            ("result", outcome(result) + &requests.collect::<String>())
        }
        EventKind::Stopped(ending) => {
            ("stopped", format!("{}: {}", ending.status, glimpse(&ending.reason, 400)))
        }
    }
}

fn decided(decision: &Decision) -> String {
    match decision {
        Decision::Answered(value) => glimpse(value.as_str(), 200),
        Decision::Approved => "approved".to_owned(),
        Decision::Denied { reason: None } => "denied".to_owned(),
        Decision::Denied { reason: Some(reason) } => format!("denied ({})", glimpse(reason, 200)),
        Decision::Happened => "it happened".to_owned(),
        Decision::NotHappened => "it did not happen".to_owned(),
        Decision::Again => "run it again".to_owned(),
    }
}

pub(super) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}
