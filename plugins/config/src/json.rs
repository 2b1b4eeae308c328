//! JSON, with the comments and trailing commas that config files often have.

use host_sdk::{Error, Result};
use jsonc_parser::cst::{CstContainerNode, CstInputValue, CstLeafNode, CstNode, CstRootNode};
use serde_json::Value;

use crate::field::Step;
use crate::unreachable_field;

pub(crate) fn read(text: &str) -> Result<Value> {
    let root = parse(text)?;
    Ok(root.value().map(|top| to_json(&top)).unwrap_or_default())
}

fn parse(text: &str) -> Result<CstRootNode> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    CstRootNode::parse(text, &options).map_err(Error::invalid_input)
}

fn to_json(node: &CstNode) -> Value {
    match node {
        CstNode::Container(CstContainerNode::Array(array)) => {
            array.elements().iter().map(to_json).collect()
        }
        CstNode::Container(CstContainerNode::Object(object)) => {
            let properties = object.properties().into_iter();
            properties
                .filter_map(|property| {
                    Some((property.name()?.decoded_value().ok()?, to_json(&property.value()?)))
                })
                .collect()
        }
        CstNode::Leaf(CstLeafNode::NumberLit(number))
            if let Some(text) = crate::number_as_written(&number.to_string()) =>
        {
            text
        }
        _ => node.to_serde_value().unwrap_or_default(),
    }
}

pub(crate) fn write(text: &str, steps: &[Step], value: &Value) -> Result<String> {
    let root = parse(text)?;
    root.value().and_then(|top| put(top, steps, input(value))).ok_or_else(unreachable_field)?;
    Ok(root.to_string())
}

fn put(node: CstNode, steps: &[Step], value: CstInputValue) -> Option<CstNode> {
    match steps.split_first() {
        Some((Step::Key(key), rest)) => match node.as_object()?.get(key) {
            Some(property) => put(property.value()?, rest, value),
            None => node.as_object()?.append(key, value).value(),
        },
        Some((Step::Index(index), rest)) => {
            match node.as_array()?.elements().into_iter().nth(*index) {
                Some(element) => put(element, rest, value),
                None => Some(node.as_array()?.append(value)),
            }
        }
        None => match node {
            CstNode::Container(CstContainerNode::Object(node)) => node.replace_with(value),
            CstNode::Container(CstContainerNode::Array(node)) => node.replace_with(value),
            CstNode::Leaf(CstLeafNode::BooleanLit(node)) => node.replace_with(value),
            CstNode::Leaf(CstLeafNode::NullKeyword(node)) => node.replace_with(value),
            CstNode::Leaf(CstLeafNode::NumberLit(node)) => node.replace_with(value),
            CstNode::Leaf(CstLeafNode::StringLit(node)) => node.replace_with(value),
            _ => None,
        },
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
