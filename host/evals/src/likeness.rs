//! When what came counts as what a person wrote down.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// TOML has no null, so a field that is null counts as absent; and `1` is `1.0`.
pub fn is_same(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().chain(b.keys()).all(|key| is_same(&expected[key], &found[key]))
        }
        _ => expected == found,
    }
}

/// The same, but fields that are not expected may be there. A table's cell cannot say whether it is a number, so `7` is `"7"`.
pub(crate) fn is_within(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(key, field)| is_within(field, &found[key]))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_within(a, b))
        }
        (Value::Number(number), Value::String(text)) => {
            text.parse().is_ok_and(|written: serde_json::Number| written == *number)
        }
        _ => is_same(expected, found),
    }
}

/// In any letter case. A number must stand on its own, outside any date or time, and may be written with commas or more zeros.
pub(crate) fn holds(text: &str, wanted: &str) -> bool {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:\B-)?(?:[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)|[0-9]+)(?:\.[0-9]+)?")
    });
    static NO_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u:\b)(?<year>[0-9]{4})(?:-[0-9]{2}){1,2}|[0-9]{1,2}(?::[0-9]{2}){1,2}")
    });
    static DECIMAL_COMMA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(-?[0-9]+),([0-9]{1,2})$"));
    let value = |written: &str| written.replace(',', "").parse::<f64>().ok();
    let is_written = || text.to_lowercase().contains(&wanted.to_lowercase());
    let number = DECIMAL_COMMA.replace(wanted, "$1.$2");
    // More digits than a float keeps are an identifier.
    if number.len() > 15 || NUMBER.find(&number).is_none_or(|found| found.len() < number.len()) {
        return is_written();
    }
    let spaced = serde_json::from_str::<Value>(text)
        .map_or_else(|_| text.to_owned(), |json| format!("{json:#}"));
    NUMBER
        .find_iter(&NO_NUMBER.replace_all(&spaced, "$year "))
        .any(|found| value(found.as_str()) == value(&number))
        || (number != wanted && is_written())
}

/// A unified diff of two named texts. It is empty where they are the same.
pub fn diff(old_name: &str, old: &str, new_name: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(old, new);
    diff.unified_diff().context_radius(2).header(old_name, new_name).to_string()
}

#[expect(clippy::expect_used, reason = "each is written in this crate, and used by its tests")]
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[test]
fn a_number_is_found_however_it_is_written_and_never_inside_another() {
    for (text, wanted, is_there) in [
        ("It was 1,234.50 in all.", "1234.5", true),
        ("共12单", "12", true),
        ("112 orders", "12", false),
        ("12.5", "12", false),
        ("down by -12", "12", false),
        ("on 2026-02-14 at 10:02", "2", false),
        ("on 2026-02-14", "2026", true),
        ("[[12,354]]", "354", true),
        ("2026,354", "354", true),
        ("1,354", "354", false),
        ("1234.5", "1234,5", true),
        ("NO ROWS", "no rows", true),
    ] {
        assert_eq!(holds(text, wanted), is_there, "{wanted} in {text}");
    }
}
