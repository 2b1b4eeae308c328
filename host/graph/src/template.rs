//! JSON with CEL in its strings, as `${…}`.

use cel::context::VariableResolver;
use host_core::text;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::expression::Expression;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub(crate) enum Template {
    Fixed(Value),
    /// A string that is one expression gives its value, of whatever type.
    Whole(Expression),
    Text(Vec<Template>),
    List(Vec<Template>),
    Table(Vec<(String, Template)>),
}

impl TryFrom<Value> for Template {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => Self::of_text(&text)?,
            Value::Array(items) => {
                Self::List(items.into_iter().map(Self::try_from).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => {
                let fields = fields.into_iter().map(|(key, field)| Ok((key, field.try_into()?)));
                Self::Table(fields.collect::<Result<_, String>>()?)
            }
            fixed => Self::Fixed(fixed),
        })
    }
}

impl Template {
    pub(crate) fn field(name: &str) -> Self {
        Self::Whole(Expression::field(name))
    }

    fn of_text(mut rest: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some((before, inside)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                parts.push(Self::Fixed(format!("{before}${{").into()));
                rest = inside;
                continue;
            }
            let end = closing_brace(inside).ok_or_else(|| {
                format!(
                    "`${{{}` is not closed; for the characters themselves, write $${{",
                    text::clip(inside, 40)
                )
            })?;
            parts.extend((!before.is_empty()).then(|| Self::Fixed(before.into())));
            parts.push(Self::Whole(inside[..end].to_owned().try_into()?));
            rest = &inside[end + 1..];
        }
        parts.extend((!rest.is_empty() || parts.is_empty()).then(|| Self::Fixed(rest.into())));
        Ok(if parts.len() == 1 { parts.remove(0) } else { Self::Text(parts) })
    }

    pub(crate) fn reads(&self) -> Vec<&str> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Whole(expression) => expression.reads().collect(),
            Self::Text(parts) | Self::List(parts) => parts.iter().flat_map(Self::reads).collect(),
            Self::Table(fields) => fields.iter().flat_map(|(_, field)| field.reads()).collect(),
        }
    }

    /// What an expression gives is never read as a template in its turn.
    pub(crate) fn fill(&self, fields: &dyn VariableResolver) -> Result<Value, String> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Whole(expression) => expression.evaluate(fields),
            Self::Text(parts) => parts
                .iter()
                .map(|part| part.fill(fields).map(text::plain))
                .collect::<Result<String, _>>()
                .map(Value::from),
            Self::List(items) => items.iter().map(|item| item.fill(fields)).collect(),
            Self::Table(entries) => {
                entries.iter().map(|(key, entry)| Ok((key.clone(), entry.fill(fields)?))).collect()
            }
        }
    }
}

/// Where the expression that `text` begins with ends. Braces in its maps and strings do not count.
fn closing_brace(text: &str) -> Option<usize> {
    let (mut depth, mut quote, mut characters) = (0, None, text.char_indices());
    while let Some((position, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => drop(characters.next()),
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 => return Some(position),
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::state::State;

    #[test]
    fn a_whole_expression_keeps_its_type_and_values_stay_text() {
        let state =
            State::from_iter([("n".to_owned(), json!(2)), ("said".to_owned(), json!("${n}"))]);
        let template =
            Template::try_from(json!(["${n}", "${n}个 ${{'}': n}['}']}", "$${n} ${said}", ""]))
                .unwrap();
        assert_eq!(template.fill(&state), Ok(json!([2, "2个 2", "${n} ${n}", ""])));
    }
}
