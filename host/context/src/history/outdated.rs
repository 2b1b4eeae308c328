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
    /// Set in the turn that stated the fact. Elsewhere the same words may mean something else, and only get a warning.
    struck: Option<Regex>,
}

impl History {
    /// The fact under `key` is no longer `old`.
    pub fn outdate_fact(&mut self, key: &str, old: &str, new: Option<&str>) {
        let Some(value) = whole_words(old) else { return };
        let is_distinctive = old.len() >= DISTINCTIVE;
        let is_contradicted = new.is_none_or(|new| !value.is_match(new));
        let is_input = |entry: &Entry| matches!(entry.content, Content::Input { .. });
        let mut turns = self.entries.chunk_by_mut(|_, next| !is_input(next)).peekable();
        while let Some(turn) = turns.next() {
            let stated_it =
                turn.iter_mut().fold(false, |found, entry| entry.strike_calls(key, old) | found);
            // The latest message is the one that brings the news.
            let is_latest = turns.peek().is_none();
            for entry in turn.iter_mut().filter(|entry| !(is_latest && is_input(entry))) {
                if (stated_it && is_input(entry))
                    || ((stated_it || is_distinctive) && value.is_match(entry.text()))
                {
                    entry.outdated.push(Outdated {
                        key: key.to_owned(),
                        struck: (stated_it && is_contradicted).then(|| value.clone()),
                    });
                }
            }
        }
        if let Some(summary) = self.summary.as_mut().filter(|summary| value.is_match(&summary.text))
        {
            summary.text.insert_str(0, &warning(key));
        }
        self.sent = Sent::default();
    }

    /// A note is the model's own, so nobody else's words are touched.
    pub fn outdate_note(&mut self, key: &str, old: &str, new: Option<&str>) {
        for entry in &mut self.entries {
            entry.strike_calls(key, old);
        }
        if let Some(notes) = self.summary.as_mut().map(|summary| &mut summary.notes) {
            notes.remove(key);
            notes.extend(new.map(|new| (key.to_owned(), new.to_owned())));
        }
        self.sent = Sent::default();
    }
}

fn whole_words(text: &str) -> Option<Regex> {
    let edge = |character: Option<char>| {
        if character.is_some_and(|c| c.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" }
    };
    Regex::new(&format!(
        "(?i){}{}{}",
        edge(text.chars().next()),
        regex::escape(text),
        edge(text.chars().next_back())
    ))
    .ok()
}

fn warning(keys: &str) -> String {
    format!("[Changed since, see Memory: {keys}] ")
}

impl Entry {
    /// What somebody said, without the values that no longer hold.
    pub(super) fn corrected(&self, text: String) -> String {
        let struck = self.outdated.iter().flat_map(|outdated| &outdated.struck);
        self.flagged(
            struck
                .fold(text, |text, value| value.replace_all(&text, NoExpand(STRUCK)).into_owned()),
        )
    }

    /// The words as they were, under a warning.
    pub(super) fn flagged(&self, text: String) -> String {
        match self.outdated.is_empty() {
            true => text,
            false => {
                warning(&text::list(self.outdated.iter().map(|outdated| &outdated.key))) + &text
            }
        }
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
