//! YAML. A file of several documents reads as a list of them.

use host_sdk::{Error, Result};
use serde_json::Value;
use yaml_edit::{Document, YamlFile, YamlNode};

use crate::field::Step;
use crate::unreachable_field;

/// Words that YAML 1.1 readers, which are still common, take for something other than text.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

pub(crate) fn read(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(Error::invalid_input)?;
    let file: YamlFile = text.parse().map_err(Error::invalid_input)?;
    for (value, node) in
        documents.iter_mut().zip(file.documents().filter_map(|document| top(&document)))
    {
        restore(value, &node);
    }
    Ok(if documents.len() == 1 { documents.remove(0) } else { documents.into() })
}

pub(crate) fn write(text: &str, steps: &[Step], value: &Value) -> Result<String> {
    let file: YamlFile = text.parse().map_err(Error::invalid_input)?;
    let mut documents: Vec<_> = file.documents().filter_map(|document| top(&document)).collect();
    let (node, steps) = match steps {
        [Step::Index(index), rest @ ..] if documents.len() > 1 => {
            (documents.get(*index).cloned(), rest)
        }
        _ => (documents.pop(), steps),
    };
    let holder: Document = format!("value: {}\n", literal(value)).parse().map_err(Error::failed)?;
    node.zip(holder.get("value"))
        .and_then(|(node, value)| put(&node, steps, value))
        .ok_or_else(unreachable_field)?;
    Ok(file.to_string())
}

/// Puts back what reading loses: a number as it is written, and a tag, as `{"!Ref": …}`.
fn restore(value: &mut Value, node: &YamlNode) {
    match (node, value) {
        (YamlNode::Scalar(scalar), value) if value.is_number() => {
            if let Some(text) = crate::number_as_written(scalar.to_string().trim()) {
                *value = text;
            }
        }
        (YamlNode::TaggedNode(tagged), value) => {
            if let Some(tag) = tagged.tag().filter(|tag| !tag.starts_with("!!")) {
                *value = serde_json::json!({tag: value.take()});
            }
        }
        (YamlNode::Sequence(nodes), Value::Array(items)) => {
            items.iter_mut().zip(nodes.values()).for_each(|(item, node)| restore(item, &node))
        }
        (YamlNode::Mapping(mapping), Value::Object(fields)) => {
            for (key, node) in mapping {
                if let Some(field) =
                    key.as_scalar().and_then(|key| fields.get_mut(&key.as_string()))
                {
                    restore(field, &node);
                }
            }
        }
        _ => {}
    }
}

/// The mapping's own key of this text, which may be a number, as in `80: web`.
fn own_key(node: &YamlNode, text: &str) -> Option<YamlNode> {
    node.as_mapping()?.keys().find(|key| key.as_scalar().is_some_and(|key| key.as_string() == text))
}

fn top(document: &Document) -> Option<YamlNode> {
    document
        .as_mapping()
        .map(YamlNode::Mapping)
        .or_else(|| document.as_sequence().map(YamlNode::Sequence))
}

fn put(node: &YamlNode, steps: &[Step], value: YamlNode) -> Option<()> {
    match steps {
        [] => return None,
        [Step::Key(key)] if let Some(own) = own_key(node, key) => {
            node.as_mapping()?.set(own, value)
        }
        [Step::Key(key)] => node.as_mapping()?.set(key.as_str(), value),
        [Step::Index(index)] if *index == node.as_sequence()?.len() => {
            node.as_sequence()?.push(value)
        }
        [Step::Index(index)] => drop(node.as_sequence()?.set(*index, value)),
        [Step::Key(key), rest @ ..] => put(&node.get(own_key(node, key)?)?, rest, value)?,
        [Step::Index(index), rest @ ..] => put(&node.get_item(*index)?, rest, value)?,
    }
    Some(())
}

/// JSON is YAML too. A simple word goes without its quotes, as a person would write it.
fn literal(value: &Value) -> String {
    let is_word = |text: &&str| {
        text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '/'))
            && !RESERVED.contains(&text.to_lowercase().as_str())
    };
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields)
            if let [(tag, inner)] = fields.iter().collect::<Vec<_>>()[..]
                && tag.starts_with('!') =>
        {
            format!("{tag} {}", literal(inner))
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| {
                format!("{}: {}", literal(&key.as_str().into()), literal(value))
            });
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => value.as_str().filter(is_word).map_or_else(|| value.to_string(), str::to_owned),
    }
}
