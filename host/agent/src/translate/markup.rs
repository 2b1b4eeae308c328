//! Calls that a server left in the text, in the markup of the model's own template.

use std::sync::Arc;

use host_core::{DraftCall, ToolSpec};
use serde_json::{Map, Value};

use super::arguments;
use super::prose::find_unquoted;

const TAGGED: &str = "<tool_call>";
const QWEN: &str = "<function=";
const DEEPSEEK: &str = "<｜DSML｜";
const DEEPSEEK_V3: &str = "<｜tool▁calls▁begin｜>";
const MISTRAL: &str = "[TOOL_CALLS]";

/// The ways in which a call begins.
pub(super) const CALL_OPENERS: [&str; 5] = [TAGGED, QWEN, DEEPSEEK, DEEPSEEK_V3, MISTRAL];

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
    let named = whole
        .strip_prefix('{')
        .and_then(|rest| rest.trim_start().strip_prefix("\"name\"")?.split('"').nth(1));
    if named.is_some_and(|name| tools.iter().any(|spec| spec.name.as_str() == name))
        && leading_json(whole).is_none()
    {
        return Err("the reply holds a tool call that is not whole JSON".to_owned());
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
        after.starts_with([' ', ',', '.'])
            && !after.trim_start().starts_with(['{', '[', '<'])
            && !after.contains("<arg_key>")
    })
}

/// The calls of the block that `markup` begins with, and the text after it.
fn read_block(markup: &str) -> Option<(Vec<DraftCall>, &str)> {
    if let Some(inside) = markup.strip_prefix(MISTRAL) {
        return mistral_calls(inside.trim_start());
    }
    if let Some(inside) = markup.strip_prefix(DEEPSEEK_V3) {
        return deepseek_v3_calls(inside);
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
        let list = arguments::read_one(text)?;
        return list
            .as_array()?
            .iter()
            .map(call)
            .collect::<Option<Vec<_>>>()
            .filter(|calls| !calls.is_empty());
    }
    // Llama puts a semicolon between its calls.
    if let Some((first, rest)) = leading_json(text)
        .and_then(|(first, rest)| Some((first, rest.trim_start().strip_prefix(';')?)))
    {
        let (mut calls, mut rest) = (json_calls(first)?, rest.trim_start());
        while let Some((next, after)) = leading_json(rest) {
            calls.extend(json_calls(next)?);
            rest = after.trim_start_matches([';', ' ', '\n']);
        }
        return rest.is_empty().then_some(calls);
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
                if is_json { arguments::read_one(value)? } else { value.into() },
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

/// Each is `NAME`, a separator and JSON, or `function`, a separator, `NAME` and fenced JSON.
fn deepseek_v3_calls(inside: &str) -> Option<(Vec<DraftCall>, &str)> {
    let (calls, after) = inside.split_once("<｜tool▁calls▁end｜>")?;
    let call = |call: &str| {
        let parts =
            call.trim().strip_suffix("<｜tool▁call▁end｜>")?.split_once("<｜tool▁sep｜>")?;
        let (name, arguments) =
            if parts.0 == "function" { parts.1.split_once('\n')? } else { parts };
        Some(DraftCall {
            name: name.trim().to_owned(),
            arguments: arguments.to_owned(),
            ..DraftCall::default()
        })
    };
    Some((calls.split("<｜tool▁call▁begin｜>").skip(1).map(call).collect::<Option<_>>()?, after))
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
