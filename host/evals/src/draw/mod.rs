//! Cases from recorded sessions.

mod redact;

use std::collections::HashMap;

use host_core::{
    Decision, Event, EventKind, Fault, Outcome, SessionId, SessionState, Status, Subject,
};
use host_harness::{Error, Harness};
use serde_json::{Value, json};

use self::redact::Redactor;

const HEADER: &str = "# Drawn from recorded sessions. Read it before you share it: a name in free text is replaced only where it\n\
    # is known. Each case expects the calls that were made, so correct those that went wrong, and add `contains` or `judge`.\n";

/// A file of cases, with secrets and personal details replaced. So is each text in `also`.
pub async fn draw(
    harness: &Harness,
    sessions: &[SessionId],
    also: &[String],
) -> Result<String, Error> {
    let config = harness.config();
    let secrets: Vec<_> = config
        .settings
        .secret_sources()
        .filter_map(|source| source.read("env", &config.source).ok())
        .collect();
    let mut file = HEADER.to_owned();
    for session in sessions {
        let events = harness.events(session).await?;
        let state = SessionState::fold(events.iter().cloned());
        let Some(start) =
            state.start.as_ref().filter(|start| !matches!(start.subject, Subject::Call(_)))
        else {
            return Err(Fault::new(
                format!("session {session} is a single call"),
                "name one of an agent or a graph",
            )
            .into());
        };
        let mut case = of_events(&events);
        let answer =
            state.ending.as_ref().and_then(|ending| ending.answer.clone()).unwrap_or_default();
        let redactor = Redactor::new(&json!([case, answer]), &secrets, start.user.as_str(), also);
        redactor.apply(&mut case);
        for canned in case["tools"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|canned| canned.get("json").is_some())
        {
            canned["json"] = canned["json"].to_string().into();
        }
        let (kind, name) = match &start.subject {
            Subject::Graph(file) => (
                "graph",
                harness.name_of(&start.subject).unwrap_or_else(|| {
                    // The whole path may hold a home folder, and so a name.
                    let within = file.strip_prefix(harness.config().source.folder());
                    redactor.text(&within.unwrap_or(file).display().to_string())
                }),
            ),
            agent => ("agent", harness.name_of(agent).unwrap_or_default()),
        };
        // An id that a person chose may name them.
        let mut whole = json!({"name": format!("session {}", host_core::Digest::of(session.as_str()).short()), kind: name});
        whole["dir"] = json!(state.workspace.as_ref().map(|folder| folder.access));
        case["expect"]["status"] =
            json!(Some(state.status).filter(|status| matches!(status, Status::Waiting)));
        whole
            .as_object_mut()
            .into_iter()
            .for_each(|whole| whole.extend(case.as_object().cloned().unwrap_or_default()));
        let text = toml::to_string(&json!({"case": [for_toml(whole)]})).map_err(|error| {
            Fault::new(format!("session {session} does not fit TOML: {error}"), "leave it out")
        })?;
        let remark: String = host_core::text::clip(&redactor.text(&answer), 600)
            .lines()
            .map(|line| format!("#   {}\n", line.replace(char::is_control, " ")))
            .collect();
        file += &format!("\n# It ended {}, with:\n{remark}{text}", state.status);
    }
    Ok(file)
}

fn of_events(events: &[Event]) -> Value {
    let (mut turns, mut answers, mut deny, mut tools, mut calls) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut begun, mut memory) = (HashMap::new(), None);
    // The paths that a scope has begun at.
    let mut around = std::collections::HashSet::new();
    for event in events.iter().filter(|event| !event.path.is_inner_call()) {
        around.extend(event.path.enclosing_scope().rsplit_once('/').map(|(call, _)| call));
        begun.extend(event.kind.execution().map(|call| (&event.path, call)));
        match (&event.kind, begun.get(&event.path)) {
            (EventKind::Input { text }, _) if event.path.is_root() => turns.push(text),
            (EventKind::Remembered(facts), _) if event.path.is_root() => {
                memory = memory.or(Some(facts))
            }
            (EventKind::Decided { decision: Decision::Answered(answer), .. }, _) => {
                answers.push(answer.plain())
            }
            (EventKind::Decided { decision: Decision::Denied { .. }, .. }, Some(call)) => {
                deny.push(&call.tool)
            }
            (EventKind::Finished { outcome, .. }, Some(call)) => {
                calls.push(json!({"tool": call.tool}));
                let mut canned = match outcome {
                    Outcome::Value(value) => json!({"json": value}),
                    Outcome::NoMatch(what) => json!({"fault": "no_match", "message": what}),
                    Outcome::Error(error) => json!({"fault": error.kind, "message": error.message}),
                };
                (canned["tool"], canned["arguments"]) = (json!(call.tool), json!(call.arguments));
                // An agent or a graph inside is part of what is tested.
                let is_nested = around.contains(event.path.as_str());
                tools.extend((!is_nested).then_some(canned));
            }
            _ => {}
        }
    }
    // A call that was made again gets its results in order, and the last from then on.
    let mut later = std::collections::HashSet::new();
    for canned in tools.iter_mut().rev() {
        if !later.insert(json!([canned["tool"], canned["arguments"]]).to_string()) {
            canned["times"] = 1.into();
        }
    }
    json!({"turns": turns, "answers": answers, "deny": deny, "memory": memory, "tools": tools, "expect": {"calls": calls}})
}

/// Without nulls, which TOML lacks, and without the lists of a case that are empty.
fn for_toml(mut case: Value) -> Value {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| !field.is_null()),
            Value::Array(items) => items.retain(|item| !item.is_null()),
            _ => {}
        }
        redact::parts(value).for_each(drop_nulls);
    }
    drop_nulls(&mut case);
    case.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, field| *field != json!([])));
    case
}
