//! Replaces secrets and personal details. One value gets one stand-in, so that a case still hangs together.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use host_core::Secret;
use regex::Regex;
use serde_json::Value;

use crate::likeness::pattern;

/// What each kind looks like, from the most particular. The group that matches, where there is one, is the value.
static FORMS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let quoted = r#""([^"\n]+)"|'([^'\n]+)'"#;
    let forms = [
        ("secret", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"),
        (
            "secret",
            r"(?-u:\b)(?:eyJ[A-Za-z0-9_-]{8,}\.|(?:sk|pk|gh[a-z]|github_pat|glpat|xox[a-z]|host)[-_]|AIza|AKIA)[A-Za-z0-9._-]{15,}[A-Za-z0-9]",
        ),
        (
            "secret",
            &format!(
                r#"(?i)(?:{SECRET})[a-z_-]*["']?\s*(?:[:=：]|is\s|是|为)\s*(?:{quoted}|([!#-~]{{3,}}[!#-+\-/-~]))"#
            ),
        ),
        ("secret", r"(?i)(?:bearer|basic)\s+([A-Za-z0-9._~+/=-]{16,})"),
        ("secret", r"://[^\s/:@]+:([^\s/@]+)@"),
        ("email", r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"),
        (
            "person",
            &format!(
                r#"(?im)(?:^|[\s{{,"'])(?:{PERSON})["']?\s*[:=：]\s*(?:{quoted}|([^\s\[{{"'][^\n,，]*))"#
            ),
        ),
        // An identity card, an IBAN, a payment card and a social security number.
        (
            "number",
            r"(?-u:\b)(?:[0-9]{17}[0-9Xx]|[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[0-9]{1,3})?|[0-9]{4}(?:[ -]?[0-9]{4}){3}[0-9]{0,3}|3[47][0-9]{2}[ -]?[0-9]{6}[ -]?[0-9]{5}|[0-9]{3}-[0-9]{2}-[0-9]{4})(?-u:\b)",
        ),
        (
            "phone",
            r"\+[0-9][0-9 ()-]{6,18}[0-9]|(?-u:\b)(?:1[3-9][0-9][ -]?[0-9]{4}[ -]?[0-9]{4}|[2-9][0-9]{2}[ .-]?[0-9]{3}[ .-]?[0-9]{4}|0[0-9]{2,4}[ -]?[0-9]{3,4}[ -]?[0-9]{3,4})(?-u:\b)|\([0-9]{3}\) ?[0-9]{3}-[0-9]{4}",
        ),
        (
            "ip",
            r"(?i-u)\b(?:(?:[0-9]{1,3}\.){3}[0-9]{1,3}|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|(?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){1,6})\b",
        ),
    ];
    forms.into_iter().map(|(kind, form)| (kind, pattern(form))).collect()
});

// The names of fields and columns that hold such a thing, whatever it looks like.
const SECRET: &str = r"pass(?:word|wd|phrase|(?-u:\b))|pwd|secret|token(?-u:\b)|credential|(?:api|access|private)[-_ ]?key|密码|口令|密钥";
const PERSON: &str = r"(?:first|last|full|user|customer|contact|employee|patient)?[-_ ]?name|surname|customer|[a-z_-]*address|street|(?:tele)?phone[a-z_-]*|mobile|[a-z_-]*birth[a-z_-]*|姓名|地址|电话|手机号?|生日";
static PERSONAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("(?i)^(?:{PERSON})$|{SECRET}")));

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
        gather(recorded, false, &mut found);
        let (mut values, mut stand_ins, mut counts) = (Vec::new(), Vec::new(), HashMap::new());
        let mut seen = std::collections::HashSet::new();
        for (kind, value) in found
            .into_iter()
            .filter(|(_, value)| value.len() > 1 && seen.insert(value.to_ascii_lowercase()))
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

/// `is_personal` says that all of it is, as every part of an address is.
fn gather(value: &Value, is_personal: bool, found: &mut Vec<(&str, String)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather(item, is_personal, found)),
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
            fields.keys().for_each(|key| gather_from_text(key, found));
            for (name, field) in
                fields.iter().map(|(key, field)| (key.as_str(), field)).chain(cells)
            {
                gather(field, is_personal || PERSONAL.is_match(name), found);
            }
        }
        Value::Null | Value::Bool(_) => {}
        plain => {
            let text = host_core::text::plain(plain.clone());
            gather_from_text(&text, found);
            found.extend(is_personal.then_some(("person", text)));
        }
    }
}

fn gather_from_text(text: &str, found: &mut Vec<(&str, String)>) {
    for (kind, form) in FORMS.iter() {
        let values = form.captures_iter(text).filter_map(|groups| groups.iter().flatten().last());
        found.extend(values.map(|value| (*kind, value.as_str().trim_end().to_owned())));
    }
    if !text.contains('\n') {
        return;
    }
    // It may be a table.
    let mut rows = crate::suite::variants::csv_reader(text).into_records().flatten();
    let personal: Vec<_> = rows
        .next()
        .iter()
        .flatten()
        .map(|name| PERSONAL.is_match(name) && !name.contains([':', '=']))
        .collect();
    for row in rows.filter(|row| row.len() == personal.len() && row.len() > 1) {
        found.extend(
            row.iter()
                .zip(&personal)
                .filter(|(_, is_personal)| **is_personal)
                .map(|(cell, _)| ("person", cell.to_owned())),
        );
    }
}

pub(super) fn parts(value: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter_mut()),
        Value::Object(fields) => Box::new(fields.values_mut()),
        _ => Box::new(std::iter::empty()),
    }
}

#[test]
fn details_go_however_a_file_or_a_result_has_them_and_figures_stay() {
    let env = "AWS_SECRET_ACCESS_KEY=wJalrXUtnFEMI\nDB_PASS=tr0ub4dor\npassword = 'correct horse battery'\nmax_tokens = 4096\ngithub_pat_11ABCDEFG0abcdefghijkl";
    let numbers = "2001:db8::8a2e:370, 3782 822463 10005, 4155552671, 415 555 2671, 07911123456, at 12:30:45 on 2026-03-01";
    let (json, table) =
        (r#"{"name": "Bo Chan", "total": 1250}"#, "id;Name;total\n1;Cy Diaz;1250\n");
    let mut recorded = serde_json::json!([env, numbers, json, table, {"address": {"city": "Ghent"}, "phone_number": "12 34"}]);

    Redactor::new(&recorded, &[], "", &[]).value(&mut recorded);

    let left = recorded.to_string();
    for gone in [
        "wJalr", "tr0ub", "horse", "11ABC", "db8", "822463", "2671", "0791", "Chan", "Diaz",
        "Ghent", "12 34",
    ] {
        assert!(!left.contains(gone), "{gone} is in {left}");
    }
    assert!(
        left.matches("1250").count() == 2
            && left.contains("12:30:45 on 2026-03-01")
            && left.contains("4096"),
        "{left}"
    );
}
