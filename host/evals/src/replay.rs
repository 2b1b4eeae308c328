//! Whether today's set-up would do what a recorded session did.

use std::collections::HashMap;

use host_core::{
    Departure, Effect, Event, EventKind, EventPath, Outcome, SessionId, SessionState, UserName,
    Workspace,
};
use host_harness::{AgentSettings, Error, Harness, Origin, Selection, Toolbox, Watch};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Tools {
    Recorded,
    /// `read` tools run for real, and must answer as they did.
    Live,
}

#[derive(Serialize)]
pub struct Replayed {
    pub session: SessionId,
    pub departure: Option<Shown>,
}

#[derive(Serialize)]
pub struct Shown {
    pub path: EventPath,
    /// From what was recorded to what happens now.
    pub diff: String,
}

pub struct Replayer<'a> {
    site: &'a Harness,
    scratch: Harness,
    tools: Tools,
    loaded: HashMap<(String, Option<Workspace>), Toolbox>,
}

impl<'a> Replayer<'a> {
    /// Sessions are read from the store of `site`, and replayed on its set-up.
    pub async fn new(site: &'a Harness, tools: Tools) -> Result<Self, Error> {
        Ok(Self { scratch: site.scratch().await?, site, tools, loaded: HashMap::new() })
    }

    pub async fn replay(&mut self, session: &SessionId) -> Result<Replayed, Error> {
        let events = self.site.events(session).await?;
        self.site.subject_of(session, &SessionState::fold(events.first().cloned()))?;
        let departure = match self.depart(session, &events).await {
            Err(Error::Usage(faults) | Error::Plugin(faults)) => {
                Some(Shown { path: EventPath::root(), diff: format!("It cannot run: {faults}") })
            }
            departure => departure?.map(Shown::from),
        };
        Ok(Replayed { session: session.clone(), departure })
    }

    async fn depart(
        &mut self,
        session: &SessionId,
        events: &[Event],
    ) -> Result<Option<Departure>, Error> {
        let mut departure = self.scratch.replay(session, events).await?;
        if self.tools == Tools::Live {
            let is_there = |event: &Event, departure: &Departure| {
                Some(&event.kind) == departure.recorded.as_ref() && event.path == departure.path
            };
            let before = events
                .iter()
                .take_while(|event| {
                    !departure.as_ref().is_some_and(|departure| is_there(event, departure))
                })
                .count();
            departure = self.call_again(&events[..before]).await?.or(departure);
        }
        Ok(departure)
    }

    /// The first `read` call that gives another result. One that timed out or was unavailable says nothing of its plugin.
    async fn call_again(&mut self, events: &[Event]) -> Result<Option<Departure>, Error> {
        let (mut user, mut workspace, mut begun) = (UserName::host(), None, HashMap::new());
        for event in events.iter().filter(|event| !event.path.is_inner_call()) {
            match &event.kind {
                EventKind::Started(start) => {
                    (user, workspace) = (start.user.clone(), start.workspace.clone())
                }
                EventKind::Mounted(folder) => workspace = Some(folder.clone()),
                EventKind::Intent(call)
                    if call.effect == Effect::Read && call.tool.split().is_some() =>
                {
                    _ = begun.insert(&event.path, call)
                }
                EventKind::Finished { outcome: Outcome::Error(error), .. }
                    if error.kind.may_pass() => {}
                EventKind::Finished { outcome: recorded, .. }
                    if let Some(call) = begun.remove(&event.path) =>
                {
                    let key = (call.tool.to_string(), workspace.clone());
                    if !self.loaded.contains_key(&key) {
                        let only = AgentSettings {
                            tools: Some(Selection::one(&key.0)),
                            ..AgentSettings::default()
                        };
                        self.loaded.insert(
                            key.clone(),
                            self.site.toolbox(&only, workspace.clone()).await?,
                        );
                    }
                    let toolbox = &self.loaded[&key];
                    let now = match toolbox.specs().all(|spec| spec.effect == Effect::Read) {
                        true => {
                            self.site
                                .call_in(
                                    toolbox,
                                    &call.tool,
                                    &call.arguments,
                                    Origin::of(user.clone()),
                                    Watch::default(),
                                )
                                .await?
                                .outcome
                        }
                        false => Outcome::error(
                            host_core::ErrorKind::Denied,
                            "it is no longer a `read` tool, and was not called",
                        ),
                    };
                    if !crate::is_same(&json!(recorded), &json!(now)) {
                        let [recorded, replayed] = [recorded.clone(), now].map(|outcome| {
                            Some(EventKind::Finished { outcome, requests: Vec::new() })
                        });
                        return Ok(Some(Departure {
                            path: event.path.clone(),
                            recorded,
                            replayed,
                        }));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl From<Departure> for Shown {
    fn from(Departure { path, recorded, replayed }: Departure) -> Self {
        let [recorded, replayed] = [recorded, replayed].map(|event| {
            let mut lines = String::new();
            match event {
                Some(event) => spell_out("", &json!(event), &mut lines),
                None => lines += "(nothing)\n",
            }
            lines
        });
        Self { path, diff: crate::diff("recorded", &recorded, "now", &replayed) }
    }
}

/// A line for each value and each line of a text, with the way to it, so that any one of them says where it stands.
fn spell_out(way: &str, value: &Value, lines: &mut String) {
    let below = |key: &str| if way.is_empty() { key.to_owned() } else { format!("{way}.{key}") };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, field)| spell_out(&below(key), field, lines))
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                spell_out(
                    &below(&item["name"].as_str().map_or_else(|| index.to_string(), str::to_owned)),
                    item,
                    lines,
                );
            }
        }
        Value::String(text) => {
            lines.extend(text.split('\n').map(|line| format!("{way}: {line}\n")))
        }
        other => *lines += &format!("{way}: {other}\n"),
    }
}
