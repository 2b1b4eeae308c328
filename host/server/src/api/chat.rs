//! Each agent as a model of OpenAI's Chat Completions API.

use std::convert::Infallible;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use host_core::{EventKind, Question, SessionId, Speech, Status, Usage, Wait};
use host_harness::Report;
use host_service::{Answer, Refusal, Submission, Update};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, Asked, Body};
use crate::failure::{Failure, Reply};

const LINK: &str = "/#/chat/";

/// Keys that tune a model are passed over: an agent has its own.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Chat {
    model: String,
    messages: Vec<Message>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    role: String,
    content: Option<Content>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
struct Part {
    text: Option<String>,
}

impl Message {
    /// A client's system message counts as its user's words, and never as the agent's instructions.
    fn speech(self) -> Reply<Speech> {
        let text = match self.content {
            None => String::new(),
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => {
                let texts: Option<Vec<_>> = parts.into_iter().map(|part| part.text).collect();
                texts.ok_or_else(|| Failure::invalid("an agent takes only text"))?.join("\n")
            }
        };
        Ok(if self.role == "assistant" { Speech::Assistant(text) } else { Speech::User(text) })
    }
}

pub(crate) async fn models(Asked { service, caller, .. }: Asked) -> Reply<Json<Value>> {
    let model = |offered: host_service::Offered| json!({"id": offered.name, "object": "model", "created": 0, "owned_by": "agent-host"});
    let models: Vec<_> = service.offers(&caller).await?.into_iter().map(model).collect();
    Ok(Json(json!({"object": "list", "data": models})))
}

pub(crate) async fn complete(
    State(app): State<App>,
    asked: Asked,
    Body(chat): Body<Chat>,
) -> Reply {
    let mut earlier = chat.messages.into_iter().map(Message::speech).collect::<Reply<Vec<_>>>()?;
    let Some(Speech::User(input)) = earlier.pop() else {
        return Err(Failure::invalid("the last message must be the user's"));
    };
    let session = linked_session(&earlier);
    let submission = Submission {
        session,
        agent: Some(chat.model.clone()),
        input,
        earlier,
        key: asked.key.clone(),
    };
    let begun = begin(&asked, submission).await?;
    let turn = Turn { asked, model: chat.model, public_url: app.public_url.to_string(), begun };
    if chat.stream != Some(true) {
        let (text, usage) = turn.outcome().await?;
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
        return Ok(Json(turn.body("chat.completion", json!([choice]), Some(usage))).into_response());
    }
    let (chunks, stream) = mpsc::channel(16);
    tokio::spawn(turn.stream(
        chunks,
        chat.stream_options.is_some_and(|options| options.include_usage == Some(true)),
    ));
    let events = stream.map(|data: String| Ok::<_, Infallible>(Event::default().data(data)));
    Ok((
        [(header::HeaderName::from_static("x-accel-buffering"), "no")],
        Sse::new(events).keep_alive(KeepAlive::default()),
    )
        .into_response())
}

/// A conversation that has had a link goes on in that session, which knows what was done there.
fn linked_session(earlier: &[Speech]) -> Option<SessionId> {
    earlier.iter().rev().find_map(|speech| match speech {
        Speech::Assistant(text) => text
            .rsplit_once(LINK)?
            .1
            .split(|c: char| !c.is_ascii_alphanumeric())
            .next()?
            .parse()
            .ok(),
        Speech::User(_) => None,
    })
}

enum Begun {
    Session(Report),
    /// Front ends show an answer better than an error.
    Refused(String),
}

/// What a graph asks, where that is all that a session waits for.
fn question(report: &Report) -> Option<&str> {
    match &report.waits[..] {
        [Wait { question: Question::Value { text, .. }, .. }] => Some(text),
        _ => None,
    }
}

async fn begin(Asked { service, caller, .. }: &Asked, mut submission: Submission) -> Reply<Begun> {
    if let Some(session) = submission.session.take() {
        let harness = &service.host.current().await.harness;
        let agent_of = |report: &Report| harness.name_of(report.subject.as_ref()?);
        match service.report(caller, &session).await {
            Ok(report) if agent_of(&report) != submission.agent => {}
            Ok(report) if question(&report).is_some() => {
                return match service
                    .answer(caller, &session, None, Answer::Typed(submission.input))
                    .await
                {
                    Err(Refusal::Invalid(why)) => {
                        Ok(Begun::Refused(format!("Please try again: {why}")))
                    }
                    answered => Ok(Begun::Session(answered?)),
                };
            }
            Ok(report) if !report.waits.is_empty() => return Ok(Begun::Session(report)),
            Ok(_) => submission.session = Some(session),
            Err(Refusal::NotFound(_)) => {}
            Err(refusal) => return Err(refusal.into()),
        }
    }
    match service.submit(caller, submission).await {
        Err(Refusal::Braked(message)) => Ok(Begun::Refused(message)),
        submitted => Ok(Begun::Session(submitted?)),
    }
}

struct Turn {
    asked: Asked,
    model: String,
    public_url: String,
    begun: Begun,
}

impl Turn {
    /// What to tell the user, and what it took.
    async fn outcome(&self) -> Reply<(String, Usage)> {
        let accepted = match &self.begun {
            Begun::Refused(message) => return Ok((message.clone(), Usage::default())),
            Begun::Session(accepted) => accepted,
        };
        let report = self.asked.service.settled(&self.asked.caller, accepted).await?;
        let link = format!("{}{LINK}{}", self.public_url, report.session);
        let text = match (report.status, &report.answer) {
            (_, Some(answer)) => answer.clone(),
            (Status::Waiting, _) => match question(&report) {
                Some(question) => format!("{question}\n\nAnswer here, or at {link}"),
                None => {
                    format!("A person must answer before I go on or take another message: {link}")
                }
            },
            (Status::Queued | Status::Running, _) => {
                match self.asked.service.brake_message(&report).await? {
                    Some(message) => format!("{message} I will go on by myself: {link}"),
                    None => format!("I will go on when the host is back: {link}"),
                }
            }
            // Clients send a request again after a 5xx, which would repeat what the run has done.
            (status, None) => {
                return Err(Failure::new(
                    StatusCode::FAILED_DEPENDENCY,
                    format!("the run is {status}: {} ({link})", report.reason),
                ));
            }
        };
        Ok((text, report.usage.since(accepted.usage)))
    }

    async fn stream(
        self,
        mut chunks: mpsc::Sender<String>,
        with_usage: bool,
    ) -> Result<(), mpsc::SendError> {
        let chunk = |delta: Value, reason: Option<&str>| {
            self.body(
                "chat.completion.chunk",
                json!([{"index": 0, "delta": delta, "finish_reason": reason}]),
                None,
            )
            .to_string()
        };
        chunks.send(chunk(json!({"role": "assistant", "content": ""}), None)).await?;
        // What has gone out of the reply under way. A remark before a call, or a reply that broke off, is set apart from the next.
        let (mut sent, mut is_over) = (String::new(), false);
        if let Begun::Session(accepted) = &self.begun
            && let Ok(mut follower) =
                self.asked.service.follow_run(&self.asked.caller, accepted).await
        {
            while let Ok(Some(update)) = follower.next().await {
                match update {
                    Update::Text(piece) => {
                        let gap = if std::mem::take(&mut is_over)
                            && !std::mem::take(&mut sent).is_empty()
                        {
                            "\n\n"
                        } else {
                            ""
                        };
                        sent += &piece;
                        chunks
                            .send(chunk(json!({"content": format!("{gap}{piece}")}), None))
                            .await?;
                    }
                    Update::Event(event) => {
                        is_over |= matches!(
                            event.kind,
                            EventKind::Replied { .. }
                                | EventKind::Rejected { .. }
                                | EventKind::Incident(_)
                        )
                    }
                }
            }
        }
        let (text, usage) = match self.outcome().await {
            Ok(outcome) => outcome,
            Err(failure) => return chunks.send(failure.body().to_string()).await,
        };
        let rest = text
            .strip_prefix(&sent)
            .or((text == sent.trim_end()).then_some(""))
            .map_or_else(|| format!("\n\n{text}"), str::to_owned);
        chunks.send(chunk(json!({"content": rest}), Some("stop"))).await?;
        if with_usage {
            chunks
                .send(self.body("chat.completion.chunk", json!([]), Some(usage)).to_string())
                .await?;
        }
        chunks.send("[DONE]".to_owned()).await
    }

    fn body(&self, object: &str, choices: Value, usage: Option<Usage>) -> Value {
        let session = if let Begun::Session(report) = &self.begun {
            report.session.as_str()
        } else {
            "refused"
        };
        let usage = usage.map(|usage| json!({"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.total()}));
        json!({"id": format!("chatcmpl-{session}"), "object": object, "created": jiff::Timestamp::now().as_second(), "model": self.model, "choices": choices, "usage": usage})
    }
}
