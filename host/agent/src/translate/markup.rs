//! Reasoning and calls that a server left in the text, in the markup of the model's own template.

use std::sync::Arc;

use host_core::{DraftCall, ToolSpec};
use serde_json::{Map, Value};

use super::arguments;

pub(super) const THINK_OPEN: &str = "<think>";
pub(super) const THINK_CLOSE: &str = "</think>";

const TAGGED: &str = "<tool_call>";
const QWEN: &str = "<function=";
const DEEPSEEK: &str = "<｜DSML｜";
const MISTRAL: &str = "[TOOL_CALLS]";

/// The ways in which a call begins.
pub(super) const CALL_OPENERS: [&str; 4] = [TAGGED, QWEN, DEEPSEEK, MISTRAL];

/// The reasoning, and the text after it.
pub(super) fn split_reasoning(text: &str) -> (&str, &str) {
    if let Some(inside) = text.trim_start().strip_prefix(THINK_OPEN) {
        return inside.split_once(THINK_CLOSE).unwrap_or((inside, ""));
    }
    // Where the template opened the block in the prompt, only its end is here.
    match find_unquoted(text, &[THINK_OPEN, THINK_CLOSE]) {
        Some(start) if text[start..].starts_with(THINK_CLOSE) => {
            (&text[..start], &text[start + THINK_CLOSE.len()..])
        }
        Some(_) | None => ("", text),
    }
}

/// The text without its calls, and the calls. Markup that is not whole is an error.
pub(super) fn take_calls(
    text: &str,
    tools: &[Arc<ToolSpec>],
) -> Result<(String, Vec<DraftCall>), String> {
    // Llama's template puts this before a call that is otherwise bare.
    let whole = arguments::without_fence(text.trim_start_matches("<|python_tag|>"));
    let is_offered = |call: &DraftCall| tools.iter().any(|spec| spec.name.as_str() == call.name);
    if let Some(calls) = json_calls(whole).filter(|calls| calls.iter().all(is_offered)) {
        return Ok((String::new(), calls));
    }
    // A fence around the whole reply quotes nothing, since no sentence introduces it.
    let is_bare_call =
        CALL_OPENERS.iter().any(|opener| whole.starts_with(opener)) && !whole.contains("```");
    let mut rest = if is_bare_call { whole } else { text };
    let (mut spoken, mut calls) = (String::new(), Vec::new());
    while let Some(start) = find_unquoted(rest, &CALL_OPENERS) {
        let (before, markup) = rest.split_at(start);
        spoken += before;
        rest = match read_block(markup) {
            Some((found, after)) => {
                calls.extend(found);
                after
            }
            // A sentence may well name the tag.
            None if is_prose(markup) => {
                spoken += &markup[..1];
                &markup[1..]
            }
            None => return Err("the reply holds a tool call whose markup is not whole".to_owned()),
        };
    }
    Ok(if calls.is_empty() {
        (text.to_owned(), calls)
    } else {
        ((spoken + rest).trim().to_owned(), calls)
    })
}

fn is_prose(markup: &str) -> bool {
    let after = markup.strip_prefix(TAGGED).or_else(|| markup.strip_prefix(MISTRAL));
    after.is_some_and(|after| {
        after.starts_with([' ', ',', '.']) && !after.trim_start().starts_with(['{', '[', '<'])
    })
}

/// Where the first of `needles` stands outside code fences, inline code and block quotes.
fn find_unquoted(text: &str, needles: &[&str]) -> Option<usize> {
    let (mut line_start, mut in_fence) = (0, false);
    for line in text.split_inclusive('\n') {
        let trimmed = line.trim_start();
        if trimmed.starts_with("```") || trimmed.starts_with("~~~") {
            in_fence ^= trimmed.matches("```").count() != 2;
        } else if !in_fence && !trimmed.starts_with('>') {
            let mut in_code = false;
            for (offset, mark) in line.match_indices(['`', '<', '[']) {
                in_code ^= mark == "`";
                if !in_code && needles.iter().any(|needle| line[offset..].starts_with(needle)) {
                    return Some(line_start + offset);
                }
            }
        }
        line_start += line.len();
    }
    None
}

/// The calls of the block that `markup` begins with, and the text after it.
fn read_block(markup: &str) -> Option<(Vec<DraftCall>, &str)> {
    if let Some(inside) = markup.strip_prefix(MISTRAL) {
        return mistral_calls(inside.trim_start());
    }
    if markup.starts_with(DEEPSEEK) {
        return deepseek_calls(markup);
    }
    let inside = markup.strip_prefix(TAGGED).unwrap_or(markup).trim_start();
    if inside.starts_with(QWEN) {
        let (call, after) = qwen_call(inside)?;
        return Some((
            vec![call],
            after.trim_start().strip_prefix("</tool_call>").unwrap_or(after),
        ));
    }
    if is_prose(markup) {
        return None;
    }
    // The closing tag may also stand inside an argument, so the JSON decides where the call ends.
    let (inside, after) = match leading_json(inside) {
        Some((json, after)) => (json, after.trim_start().strip_prefix("</tool_call>")?),
        None => inside.split_once("</tool_call>")?,
    };
    Some((json_calls(inside).or_else(|| glm_call(inside))?, after))
}

fn leading_json(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    values.next()?.ok()?;
    Some(text.split_at(values.byte_offset()))
}

/// `{"name": …, "arguments": …}`, or a list of those.
fn json_calls(text: &str) -> Option<Vec<DraftCall>> {
    let call = |value: &Value| {
        let arguments = value.get("arguments").or_else(|| value.get("parameters"))?;
        let is_definition = value.get("description").is_some();
        (!is_definition).then_some(draft(value.get("name")?.as_str()?, arguments))
    };
    if text.starts_with('[') {
        let list: Vec<Value> = serde_json::from_str(text).ok()?;
        return list.iter().map(call).collect::<Option<Vec<_>>>().filter(|calls| !calls.is_empty());
    }
    Some(vec![call(&arguments::parse(text).ok()?)?])
}

/// `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or JSON in place of the parameters.
fn qwen_call(markup: &str) -> Option<(DraftCall, &str)> {
    let (name, mut rest) = markup.strip_prefix(QWEN)?.split_once('>')?;
    if let Some((json, after)) = leading_json(rest) {
        let call =
            DraftCall { name: name.to_owned(), arguments: json.to_owned(), ..DraftCall::default() };
        return Some((call, after.trim_start().strip_prefix("</function>")?));
    }
    let mut arguments = Map::new();
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, parameter) = parameter.split_once('>')?;
        let (value, after) = parameter.split_once("</parameter>")?;
        // The template puts one line break on each side. Any more belong to the value.
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(key.to_owned(), value.strip_suffix('\n').unwrap_or(value).into());
        rest = after;
    }
    Some((draft(name, &arguments.into()), rest.trim_start().strip_prefix("</function>")?))
}

/// `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value>`.
fn glm_call(inside: &str) -> Option<Vec<DraftCall>> {
    let (name, mut rest) = inside.split_at(inside.find('<').unwrap_or(inside.len()));
    name.trim().parse::<host_core::ToolName>().ok()?;
    let mut arguments = Map::new();
    while !rest.is_empty() {
        let (key, after) = rest.strip_prefix("<arg_key>")?.split_once("</arg_key>")?;
        let (value, after) =
            after.trim_start().strip_prefix("<arg_value>")?.split_once("</arg_value>")?;
        arguments.insert(key.to_owned(), value.into());
        rest = after.trim_start();
    }
    Some(vec![draft(name.trim(), &arguments.into())])
}

fn deepseek_calls(markup: &str) -> Option<(Vec<DraftCall>, &str)> {
    let wrappers = ["<｜DSML｜tool_calls>", "<｜DSML｜function_calls>"];
    let wrapper = wrappers.into_iter().find(|wrapper| markup.starts_with(wrapper));
    let mut rest = &markup[wrapper.map_or(0, str::len)..];
    let mut calls = Vec::new();
    while let Some(invoke) = rest.trim_start().strip_prefix("<｜DSML｜invoke name=\"") {
        let (name, mut inside) = invoke.split_once("\">")?;
        let mut arguments = Map::new();
        while let Some(parameter) = inside.trim_start().strip_prefix("<｜DSML｜parameter name=\"")
        {
            let (key, parameter) = parameter.split_once('"')?;
            let (attributes, parameter) = parameter.split_once('>')?;
            let (value, after) = parameter.split_once("</｜DSML｜parameter>")?;
            let is_json = attributes.contains("string=\"false\"");
            arguments.insert(
                key.to_owned(),
                if is_json { serde_json::from_str(value).ok()? } else { value.into() },
            );
            inside = after;
        }
        rest = inside.trim_start().strip_prefix("</｜DSML｜invoke>")?;
        calls.push(draft(name, &arguments.into()));
    }
    if let Some(wrapper) = wrapper {
        rest = rest.trim_start().strip_prefix(&wrapper.replace('<', "</"))?;
    }
    (!calls.is_empty()).then_some((calls, rest))
}

/// A JSON list of calls, or `NAME[ARGS]{…}`.
fn mistral_calls(inside: &str) -> Option<(Vec<DraftCall>, &str)> {
    if let Some((list, after)) = leading_json(inside) {
        return Some((json_calls(list)?, after));
    }
    let (name, rest) = inside.split_at(inside.find(|c: char| c.is_whitespace() || c == '[')?);
    let (json, after) = leading_json(rest.strip_prefix("[ARGS]")?)?;
    Some((
        vec![DraftCall {
            name: name.to_owned(),
            arguments: json.to_owned(),
            ..DraftCall::default()
        }],
        after,
    ))
}

fn draft(name: &str, arguments: &Value) -> DraftCall {
    DraftCall { id: String::new(), name: name.to_owned(), arguments: arguments.to_string() }
}
