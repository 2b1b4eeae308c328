//! Sessions and their timelines.

use host_core::{
    Decision, EventKind, Question, SessionId, SessionState, SessionSummary, Status, Usage,
    Workspace, text,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{glimpse, outcome, table};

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

pub(crate) fn trace(id: &SessionId, session: &SessionState) -> String {
    let started = session.events.first().map(|event| event.time).unwrap_or_default();
    let rows = session.events.iter().map(|event| {
        let (what, detail) = describe(&event.kind);
        let elapsed = event.time.duration_since(started).as_secs_f64();
        [format!("{elapsed:>8.3}s"), event.path.to_string(), what.to_owned(), detail]
    });
    let heading = format!(
        "Session {id}: {}, begun {}, {}",
        session.status,
        local_time(started),
        tokens(session.usage)
    );
    format!("{heading}\n{}", table(rows).join("\n"))
}

pub(super) fn tokens(usage: Usage) -> String {
    let cached = if usage.cached_tokens > 0 {
        format!(" ({} cached)", usage.cached_tokens)
    } else {
        String::new()
    };
    format!("{} tokens in{cached}, {} out", usage.input_tokens, usage.output_tokens)
}

fn describe(event: &EventKind) -> (&'static str, String) {
    let mounted =
        |workspace: &Workspace| format!("{} {}", workspace.access, workspace.path.display());
    match event {
        EventKind::Started(start) => {
            let facts = [
                Some(start.subject.to_string()),
                Some(format!("for {}", start.user)),
                start.workspace.as_ref().map(mounted),
            ];
            ("started", text::list(facts.into_iter().flatten()))
        }
        EventKind::Mounted(workspace) => ("mounted", mounted(workspace)),
        EventKind::Input { text } => ("input", glimpse(text, 200)),
        EventKind::Resumed => ("resumed", String::new()),
        EventKind::Configured(setup) => ("model", setup.model.clone()),
        EventKind::Replied { reply, usage } if reply.calls.is_empty() => {
            ("reply", format!("{}: {}", tokens(*usage), glimpse(&reply.text, 200)))
        }
        EventKind::Replied { reply, usage } => (
            "reply",
            format!(
                "{}: calls {}",
                tokens(*usage),
                text::list(reply.calls.iter().map(|call| &call.tool))
            ),
        ),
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
        Decision::Approved => "approved".to_owned(),
        Decision::Denied { reason: None } => "denied".to_owned(),
        Decision::Denied { reason: Some(reason) } => format!("denied ({})", glimpse(reason, 200)),
        Decision::Happened => "it happened".to_owned(),
        Decision::NotHappened => "it did not happen".to_owned(),
        Decision::Again => "run it again".to_owned(),
    }
}

fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}
