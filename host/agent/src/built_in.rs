//! The loop's own tools. Their names hold no underscore, so no plugin's tool can have one of them.

use std::sync::Arc;

use host_context::{Handle, Memory, REMEMBER, Skills, View};
use host_core::{Context, Effect, ErrorKind, Outcome, Size, StoreError, ToolCall, ToolSpec, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::conversation::Conversation;

const RECALL: &str = "recall";
const LOAD: &str = "load";
pub const BUILT_IN_TOOLS: [&str; 3] = [RECALL, REMEMBER, LOAD];

/// What keeps a context small with nothing lost. A loop without these shortens no result.
#[derive(Clone)]
pub struct Aids {
    /// A larger result is sent as a preview.
    pub largest_result: Size,
    pub memory: Option<Memory>,
    pub notes_budget: Size,
    pub skills: Arc<Skills>,
}

pub(crate) enum BuiltIn {
    Recall(Recall),
    Remember(Remember),
    Load(Load),
}

#[derive(Deserialize)]
pub(crate) struct Recall {
    handle: String,
    search: Option<String>,
    #[serde(default)]
    select: String,
    from: Option<usize>,
    to: Option<usize>,
}

#[derive(Deserialize)]
pub(crate) struct Remember {
    key: String,
    value: Option<String>,
    #[serde(default)]
    pub(crate) task: bool,
}

#[derive(Deserialize)]
pub(crate) struct Load {
    pub(crate) names: Vec<String>,
}

impl BuiltIn {
    pub(crate) fn of(call: &ToolCall) -> Option<Self> {
        match call.tool.as_str() {
            RECALL => call.arguments.parse().map(Self::Recall).ok(),
            REMEMBER => call.arguments.parse().map(Self::Remember).ok(),
            LOAD => call.arguments.parse().map(Self::Load).ok(),
            _ => None,
        }
    }

    /// Whether a handle among this tool's arguments is to be left as it is.
    pub(crate) fn is_named(name: &str) -> bool {
        BUILT_IN_TOOLS.contains(&name)
    }
}

impl Remember {
    pub(crate) fn key(&self) -> String {
        Memory::key(&self.key)
    }

    pub(crate) fn value(&self) -> Option<&str> {
        self.value.as_deref().map(str::trim).filter(|value| !value.is_empty())
    }
}

impl Aids {
    /// `load` is the last, since it is offered only where there is something to load.
    pub(crate) fn specs(&self) -> Vec<Arc<ToolSpec>> {
        let (text, line) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
        let recall = ToolSpec::native(
            RECALL,
            "Reads a stored value by its handle, such as @result:3 or @history: lines from..to, those matching search (a regex), or the JSON at select (/rows/0). A handle can also be any tool's argument.",
            Effect::Read,
            json!({"handle": text, "search": text, "select": text, "from": line, "to": line}),
            &["handle"],
        );
        let remember = ToolSpec::native(
            REMEMBER,
            "Saves a lasting fact about the user, or with task=true a note for this task. The same key replaces it, and no value deletes it.",
            Effect::Idempotent,
            json!({"key": {"type": "string", "minLength": 1}, "value": text, "task": {"type": "boolean"}}),
            &["key"],
        );
        let load = ToolSpec::native(
            LOAD,
            "Loads tools or skills by name, before their first use.",
            Effect::Read,
            json!({"names": {"type": "array", "items": text}}),
            &["names"],
        );
        [Some(recall), self.memory.is_some().then_some(remember), Some(load)]
            .into_iter()
            .flatten()
            .map(Arc::new)
            .collect()
    }

    /// `room` is the bytes that one answer may take.
    pub(crate) async fn call(
        &self,
        call: BuiltIn,
        tools: &[Arc<ToolSpec>],
        conversation: &Conversation,
        room: usize,
        context: &Context,
    ) -> Result<Outcome, StoreError> {
        match call {
            BuiltIn::Recall(recall) => Ok(recall.read(conversation, room)),
            BuiltIn::Load(load) => Ok(self.load(&load.names, tools)),
            BuiltIn::Remember(remember) => self.remember(&remember, conversation, context).await,
        }
    }

    fn load(&self, names: &[String], tools: &[Arc<ToolSpec>]) -> Outcome {
        let known = || {
            let skills = self.skills.skills.iter().map(|skill| skill.name.as_str());
            tools.iter().map(|spec| spec.name.as_str()).chain(skills)
        };
        let load = |name: &String| match self.skills.load(name) {
            Some(loaded) => loaded,
            None if known().any(|known| known == name) => Ok(format!("You can now call {name}.")),
            None => Err(format!(
                "there is no `{}` ({})",
                text::clip(name, 80),
                text::suggest(name, known())
            )),
        };
        match names.iter().map(load).collect::<Result<Vec<_>, _>>() {
            Ok(loaded) => said(loaded.join("\n")),
            Err(why) => Outcome::error(ErrorKind::NotFound, why),
        }
    }

    async fn remember(
        &self,
        call: &Remember,
        conversation: &Conversation,
        context: &Context,
    ) -> Result<Outcome, StoreError> {
        let (key, value) = (call.key(), call.value());
        let (fits, budget) = match &self.memory {
            Some(memory) if !call.task => {
                (memory.set(&context.user, &key, value).await?, memory.budget)
            }
            Some(_) | None => {
                let others = conversation.notes.iter().filter(|(other, _)| **other != key);
                let held: usize = others.map(|(key, value)| key.len() + value.len()).sum();
                (
                    value.is_none_or(|value| held + key.len() + value.len() <= self.notes_budget.0),
                    self.notes_budget,
                )
            }
        };
        Ok(match (fits, value) {
            (true, Some(_)) => said("Saved."),
            (true, None) => said("Deleted."),
            (false, _) => Outcome::error(
                ErrorKind::InvalidInput,
                format!("together they may take {budget}; shorten this one, or delete another"),
            ),
        })
    }
}

impl Recall {
    fn read(&self, conversation: &Conversation, room: usize) -> Outcome {
        let written = format!("@{}", self.handle.trim().trim_start_matches('@'));
        let Some((handle, pointer)) = Handle::parse(&written) else {
            return Outcome::error(
                ErrorKind::InvalidInput,
                "a handle looks like @result:3, @input:1 or @history",
            );
        };
        let select = self.select.trim_start_matches('/');
        let pointer =
            if select.is_empty() { pointer.to_owned() } else { format!("{pointer}/{select}") };
        let view = match conversation.history.recall(handle, &pointer) {
            Ok(value) => View::of_value(value),
            Err(why) => return Outcome::error(ErrorKind::NotFound, why),
        };
        let (from, to) = (self.from.unwrap_or(1), self.to.unwrap_or(usize::MAX));
        let found = match self.search.as_deref().filter(|pattern| !pattern.is_empty()) {
            Some(pattern) => view.search(pattern, from, to, room),
            None => view.range(from, to, room),
        };
        found.map_or_else(
            || {
                Outcome::NoMatch(format!(
                    "no such line among the {} of {handle}",
                    view.line_count()
                ))
            },
            said,
        )
    }
}

fn said(text: impl Into<Value>) -> Outcome {
    Outcome::Value(text.into().into())
}
