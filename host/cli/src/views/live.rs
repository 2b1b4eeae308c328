//! A run, while it goes and when it stops.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};

use host_core::{Event, EventKind, EventPath, HOST, Observer, Question, Status, Wait};
use host_harness::{Report, how_to_answer};
use serde_json::Value;

use super::records::tokens;
use super::{glimpse, outcome};
use crate::arguments::Global;
use crate::terminal;
use host_core::text::one_line;

pub(crate) struct Live {
    stream: Stream,
    shown: Mutex<Shown>,
}

/// Where a reply goes as it arrives. Until it ends, nothing says whether it is the answer or only a
/// remark before a call, so a program that reads standard output is given the answer at the end.
#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Output,
    Aside,
    /// With `--json`.
    Nowhere,
}

#[derive(Default)]
struct Shown {
    /// Of the reply under way.
    so_far: String,
    last_reply: Option<String>,
}

impl Live {
    pub(crate) fn new(global: &Global) -> Self {
        let stream = if global.json {
            Stream::Nowhere
        } else if std::io::stdout().is_terminal() || terminal::streams_are_joined() {
            Stream::Output
        } else {
            Stream::Aside
        };
        Self { stream, shown: Mutex::default() }
    }

    /// Prints the result, and says how to go on.
    pub(crate) fn finish(&self, report: &Report) {
        let last_reply =
            self.shown.lock().unwrap_or_else(PoisonError::into_inner).last_reply.take();
        match (self.stream, &report.answer) {
            (Stream::Nowhere, _) => terminal::print_json(report),
            (Stream::Output, answer) if *answer == last_reply => {}
            (_, answer) => answer.iter().for_each(terminal::print),
        }
        let Report { session, status, reason, .. } = report;
        match status {
            Status::Done => {
                terminal::say(format_args!("[session {session}, {}]", tokens(report.usage)))
            }
            Status::Waiting => {
                for wait in &report.waits {
                    let which = if report.waits.len() > 1 {
                        format!(" --wait {}", wait.id)
                    } else {
                        String::new()
                    };
                    terminal::say(format_args!(
                        "Waiting: {}",
                        how_to_answer(format_args!("{session}{which}"), &wait.question)
                    ));
                }
            }
            Status::Partial => terminal::say(format_args!(
                "partial: {reason}\nGo on with `{HOST} run --session {session}`."
            )),
            Status::Failed | Status::Cancelled | Status::Queued | Status::Running => {
                terminal::say(format_args!(
                    "session {session} {status}: {reason}\nGo on with `{HOST} resume {session}`."
                ));
            }
        }
    }

    fn write(&self, text: &str) {
        match self.stream {
            Stream::Output => terminal::write_result(text),
            Stream::Aside => terminal::write_aside(text),
            Stream::Nowhere => {}
        }
    }

    /// Ends the streamed line, after whatever of `whole` was held back from it.
    fn end_reply(&self, whole: Option<&str>) {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        let so_far = std::mem::take(&mut shown.so_far);
        let rest = match whole {
            Some(whole) if whole != so_far.trim_end() => {
                whole.strip_prefix(&so_far).map_or_else(|| format!("\n{whole}"), str::to_owned)
            }
            Some(_) | None => String::new(),
        };
        let ends_line = (so_far + &rest).chars().next_back().is_none_or(|last| last == '\n');
        self.write(&if ends_line { rest } else { rest + "\n" });
        if let Some(whole) = whole {
            shown.last_reply = Some(whole.to_owned());
        }
    }
}

impl Observer for Live {
    fn text(&self, _: &EventPath, piece: &str) {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).so_far += piece;
        self.write(piece);
    }

    fn event(&self, event: &Event) {
        // A nested loop's words are its caller's to read.
        self.end_reply(match &event.kind {
            EventKind::Replied { reply, .. } if event.path.scope_names().next().is_none() => {
                Some(&reply.text)
            }
            _ => None,
        });
        match &event.kind {
            EventKind::Intent(call) => terminal::say(format_args!(
                "→ {} {}",
                call.tool,
                glimpse(call.arguments.as_str(), 200)
            )),
            EventKind::Finished { outcome: result, .. } => {
                terminal::say(format_args!("← {}", outcome(result)))
            }
            EventKind::Incident(incident) => {
                terminal::say(format_args!("! {}", glimpse(&incident.to_string(), 300)))
            }
            EventKind::Rejected { problem, .. } => {
                terminal::say(format_args!("! unusable reply: {}", glimpse(problem, 200)))
            }
            _ => {}
        }
    }
}

/// All that a person needs to answer: the arguments are never shortened.
pub(crate) fn question(wait: &Wait) -> String {
    let (call, heading) = match &wait.question {
        Question::Approval { execution: call } => {
            (call, format!("{} [{}] needs approval (wait {}):", call.tool, call.effect, wait.id))
        }
        Question::UnknownOutcome { execution: call, cause, .. } => (
            call,
            format!(
                "{} may or may not have taken effect (wait {}): {}",
                call.tool,
                wait.id,
                one_line(&cause.message)
            ),
        ),
        Question::Value { text, schema } => {
            let form =
                schema.iter().map(|schema| format!("\nThe answer must fit {}", schema.value()));
            return format!(
                "The graph asks (wait {}):\n  {}{}",
                wait.id,
                text.replace('\n', "\n  "),
                form.collect::<String>()
            );
        }
    };
    let mut lines = vec![heading];
    let arguments = call
        .arguments
        .parse::<Value>()
        .map_or_else(|_| call.arguments.to_string(), |value| format!("{value:#}"));
    lines.extend(arguments.lines().map(|line| format!("  {line}")));
    lines.push("Its plugin can reach:".to_owned());
    lines.extend(call.grants.iter().map(|grant| format!("  {}", one_line(grant))));
    if let Question::UnknownOutcome { requests, .. } = &wait.question {
        lines.extend(requests.iter().map(|sent| {
            format!("It sent {} → {}", one_line(&sent.request), one_line(&sent.result))
        }));
    }
    lines.join("\n")
}
