//! Keeps a fact that has been replaced from standing as true anywhere in a conversation.

use host_core::{Reply, text};
use regex::{NoExpand, Regex};
use serde_json::Value;

use super::{Content, Entry, History, Sent};
use crate::REMEMBER;

/// A shorter value occurs by chance, so it is looked for only in the turn that stated it.
const DISTINCTIVE: usize = 4;

const STRUCK: &str = "[outdated]";

#[derive(Clone)]
pub(super) struct Outdated {
    key: String,
    value: Regex,
}

impl History {
    /// `key` no longer has the value `old`. `new` is its note's value, if it is a note that has one.
    pub fn outdate(&mut self, key: &str, old: &str, new: Option<&str>) {
        let edge = |character: Option<char>| {
            if character.is_some_and(|c| c.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" }
        };
        let pattern = format!(
            "(?i){}{}{}",
            edge(old.chars().next()),
            regex::escape(old),
            edge(old.chars().next_back())
        );
        let Ok(value) = Regex::new(&pattern) else { return };
        let (outdated, is_distinctive) =
            (Outdated { key: key.to_owned(), value }, old.len() >= DISTINCTIVE);
        let (earlier, current) = self.entries.split_at_mut(self.input);
        for entry in current {
            entry.strike_calls(key, old);
        }
        for turn in earlier.chunk_by_mut(|_, next| !matches!(next.content, Content::Input { .. })) {
            let stated_it =
                turn.iter_mut().fold(false, |found, entry| entry.strike_calls(key, old) | found);
            for entry in turn {
                let is_source = stated_it && matches!(entry.content, Content::Input { .. });
                if is_source
                    || ((stated_it || is_distinctive) && outdated.value.is_match(entry.text()))
                {
                    entry.outdated.push(outdated.clone());
                }
            }
        }
        if let Some(summary) = &mut self.summary {
            if is_distinctive {
                summary.text = outdated.strike(&summary.text);
            }
            if summary.notes.get(key).is_some_and(|note| note == old) {
                summary.notes.remove(key);
                summary.notes.extend(new.map(|new| (key.to_owned(), new.to_owned())));
            }
        }
        self.sent = Sent::default();
    }
}

impl Outdated {
    fn strike(&self, text: &str) -> String {
        self.value.replace_all(text, NoExpand(STRUCK)).into_owned()
    }
}

impl Entry {
    /// What somebody said, without the values that no longer hold.
    pub(super) fn corrected(&self, text: String) -> String {
        self.flagged(self.outdated.iter().fold(text, |text, outdated| outdated.strike(&text)))
    }

    /// A tool's words are left as they were, under a warning.
    pub(super) fn flagged(&self, text: String) -> String {
        if self.outdated.is_empty() {
            return text;
        }
        let keys = text::list(self.outdated.iter().map(|outdated| &outdated.key));
        format!("[No longer true of: {keys}] {text}")
    }

    fn text(&self) -> &str {
        match &self.content {
            Content::Input { text, .. } | Content::Remark(text) | Content::Told { text, .. } => {
                text
            }
            Content::Reply(reply) => &reply.text,
            Content::Value { value, .. } => value.as_str(),
        }
    }

    /// Takes the value out of the calls that stored it, and says whether there were any.
    fn strike_calls(&mut self, key: &str, old: &str) -> bool {
        let Content::Reply(Reply { calls, .. }) = &mut self.content else {
            return false;
        };
        let mut found = false;
        for call in calls.iter_mut().filter(|call| call.tool.as_str() == REMEMBER) {
            let mut arguments: Value = call.arguments.parse().unwrap_or_default();
            let is_key =
                arguments["key"].as_str().is_some_and(|written| crate::Memory::key(written) == key);
            if is_key && arguments["value"].as_str().map(str::trim) == Some(old) {
                arguments["value"] = STRUCK.into();
                (call.arguments, found) = (arguments.into(), true);
            }
        }
        found
    }
}
