//! Small pieces of wording that several layers share.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::Display;

/// At most `characters` of `text`, with an ellipsis where more followed.
pub fn clip(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// With each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A name from WIT, as tools and JSON keys spell it.
pub fn underscored(name: &str) -> String {
    name.replace('-', "_")
}

/// An error with all of its causes, on one line.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut chain: Vec<_> = std::iter::successors(Some(error), |&error| error.source())
        .map(ToString::to_string)
        .collect();
    chain.dedup();
    chain.join(": ")
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = clip(typed, 200).to_lowercase();
    let likeness =
        |candidate: &str| strsim::normalized_damerau_levenshtein(&typed, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Advice for a name that is none of `known`: the one that was meant, or else the choice.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match closest(typed, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "there are none to choose from".to_owned(),
        None => format!("choose from: {}", clip(&list(known), 600)),
    }
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// `1 step`, `2 steps`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Text as a TOML string, ready to paste.
pub fn toml_string(text: impl Display) -> String {
    toml::Value::String(text.to_string()).to_string()
}

/// A string's own text, and any other value as JSON.
pub fn plain(value: serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The JSON pointer to a field of the object at `parent`.
pub fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
