//! Replaces secrets and personal details. One value gets one stand-in, so that a case still hangs together.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use host_core::Secret;
use regex::Regex;
use serde_json::Value;

use crate::likeness::pattern;

/// What each kind looks like, from the most particular. The first group, where there is one, is the value.
static FORMS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let forms = [
        ("secret", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"),
        (
            "secret",
            r"(?-u:\b)(?:eyJ[\w-]{8,}\.[\w.-]{8,}|(?:sk|pk|ghp|gho|glpat|xox[a-z]|host)[-_][A-Za-z0-9_-]{16,}|AKIA[A-Z0-9]{16})",
        ),
        (
            "secret",
            r#"(?i)(?:password|passwd|secret|token|api[-_ ]?key|密码|口令)"?\s*(?:[:=：]|is\s|是|为)\s*"?([!#-~]{3,}[!#-+\-/-~])"#,
        ),
        ("secret", r"(?i)(?:bearer|basic)\s+([A-Za-z0-9._~+/=-]{16,})"),
        ("secret", r"://[^\s/:@]+:([^\s/@]+)@"),
        ("email", r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"),
        // An identity card, an IBAN, a payment card and a social security number.
        (
            "number",
            r"(?-u:\b)(?:[0-9]{17}[0-9Xx]|[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[0-9]{1,3})?|[0-9]{4}(?:[ -]?[0-9]{4}){3}[0-9]{0,3}|[0-9]{3}-[0-9]{2}-[0-9]{4})(?-u:\b)",
        ),
        (
            "phone",
            r"\+[0-9][0-9 ()-]{6,18}[0-9]|(?-u:\b)(?:1[3-9][0-9][ -]?[0-9]{4}[ -]?[0-9]{4}|[0-9]{3}[-.][0-9]{3}[-.][0-9]{4}|0[0-9]{2,4}[ -][0-9]{3,4}[ -]?[0-9]{3,4})(?-u:\b)|\([0-9]{3}\) ?[0-9]{3}-[0-9]{4}",
        ),
        ("ip", r"(?-u:\b)(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?-u:\b)"),
    ];
    forms.into_iter().map(|(kind, form)| (kind, pattern(form))).collect()
});

/// Fields and columns that hold a personal detail, whatever it looks like.
static PERSONAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?:first|last|full|user|customer|contact|employee|patient)[-_ ]?name|name|surname|customer|(?:home|street|postal)?[-_ ]?address|phone|mobile|(?:date[-_ ]of[-_ ])?birth(?:day)?|password|token|secret|姓名|地址|电话|手机|生日|密码)$",
    )
});

pub(super) struct Redactor {
    values: Option<AhoCorasick>,
    stand_ins: Vec<String>,
}

impl Redactor {
    pub(super) fn new(recorded: &Value, secrets: &[Secret], user: &str, also: &[String]) -> Self {
        let known = secrets
            .iter()
            .map(|secret| ("secret", secret.expose()))
            .chain([("person", user)])
            .chain(also.iter().map(|text| ("person", text.as_str())));
        let mut found: Vec<_> = known.map(|(kind, value)| (kind, value.to_owned())).collect();
        gather(recorded, &mut found);
        let (mut values, mut stand_ins, mut counts) = (Vec::new(), Vec::new(), HashMap::new());
        let mut seen = std::collections::HashSet::new();
        for (kind, value) in found
            .into_iter()
            .filter(|(_, value)| value.len() > 1 && seen.insert(value.to_lowercase()))
        {
            let number = *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1);
            values.push(value);
            stand_ins.push(if kind == "email" {
                format!("person{number}@example.com")
            } else {
                format!("[{kind}-{number}]")
            });
        }
        let values = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .ascii_case_insensitive(true)
            .build(values)
            .ok();
        Self { values, stand_ins }
    }

    /// A short value is left where it is only a part of a word, as `ann` is of `channel`.
    pub(super) fn text(&self, text: &str) -> String {
        let Some(values) = &self.values else { return "[too much to search]".to_owned() };
        let mut redacted = String::new();
        values.replace_all_with(text, &mut redacted, |found, value, redacted| {
            let is_word =
                |next: Option<char>| next.is_some_and(|next| next.is_ascii_alphanumeric());
            let is_part = value.len() < 8
                && value.is_ascii()
                && (is_word(text[..found.start()].chars().next_back())
                    || is_word(text[found.end()..].chars().next()));
            *redacted += if is_part { value } else { &self.stand_ins[found.pattern()] };
            true
        });
        redacted
    }

    /// To all that people and tools have said. The names of tools stay as they are.
    pub(super) fn apply(&self, case: &mut Value) {
        ["turns", "answers", "memory"].into_iter().for_each(|key| self.value(&mut case[key]));
        for canned in parts(&mut case["tools"]).filter_map(Value::as_object_mut) {
            canned
                .iter_mut()
                .filter(|(key, _)| ["arguments", "json", "message"].contains(&key.as_str()))
                .for_each(|(_, said)| self.value(said));
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Number(number)
                if let redacted = self.text(&number.to_string())
                    && redacted != number.to_string() =>
            {
                *value = redacted.into()
            }
            Value::Object(fields) => {
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, field)| {
                        (if key.contains(['@', ' ']) { self.text(&key) } else { key }, field)
                    })
                    .collect()
            }
            _ => {}
        }
        parts(value).for_each(|part| self.value(part));
    }
}

fn gather<'a>(value: &Value, found: &mut Vec<(&'a str, String)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather(item, found)),
        Value::Object(fields) => {
            let columns = value["columns"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .enumerate();
            let cells = columns.flat_map(|(index, name)| {
                value["rows"].as_array().into_iter().flatten().map(move |row| (name, &row[index]))
            });
            for (key, field) in fields {
                gather(&key.as_str().into(), found);
                gather(field, found);
            }
            let named = fields.iter().map(|(key, field)| (key.as_str(), field)).chain(cells);
            let personal = named.filter(|(name, field)| {
                PERSONAL.is_match(name) && (field.is_string() || field.is_number())
            });
            found.extend(
                personal.map(|(_, field)| ("person", host_core::text::plain(field.clone()))),
            );
        }
        scalar => {
            let text = host_core::text::plain(scalar.clone());
            for (kind, form) in FORMS.iter() {
                let values =
                    form.captures_iter(&text).filter_map(|groups| groups.get(1).or(groups.get(0)));
                found.extend(values.map(|value| (*kind, value.as_str().to_owned())));
            }
        }
    }
}

pub(super) fn parts(value: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter_mut()),
        Value::Object(fields) => Box::new(fields.values_mut()),
        _ => Box::new(std::iter::empty()),
    }
}
