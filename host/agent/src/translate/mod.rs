//! The one place where what a model wrote becomes something to act on.
//!
//! Only what loses nothing is repaired. Where the meaning would have to be guessed, nothing runs
//! and the model is asked again.

mod arguments;
mod markup;
mod visible;

use std::collections::HashSet;
use std::sync::Arc;

use host_core::{
    Digest, Draft, DraftCall, EventPath, Finish, Json, Reply, ToolCall, ToolSpec, text,
};

pub(crate) use self::visible::Visible;

/// The longest id that OpenAI takes back.
const LONGEST_ID: usize = 40;

/// A reply that cannot be used.
#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// As much of it as can stand in a history that servers accept.
    pub reply: Box<Reply>,
    pub problem: String,
}

/// `used_ids` are those of earlier calls, and `step` is where the reply belongs.
pub fn translate(
    draft: Draft,
    tools: &[Arc<ToolSpec>],
    used_ids: &HashSet<String>,
    step: &EventPath,
) -> Result<Reply, Rejection> {
    let (thought, spoken) = markup::split_reasoning(&draft.text);
    let reasoning = draft.reasoning + thought;
    let mut reply =
        Reply { text: spoken.trim().to_owned(), reasoning, echo: draft.echo, calls: Vec::new() };
    if draft.finish == Finish::CutOff {
        return Err(reject(
            reply,
            "the reply was cut off by the token limit; be briefer".to_owned(),
        ));
    }
    let mut calls = draft.calls;
    if calls.is_empty() {
        match markup::take_calls(&reply.text, tools) {
            Ok((text, found)) => (reply.text, calls) = (text, found),
            Err(problem) => return Err(reject(reply, problem)),
        }
    }
    if calls.is_empty() && reply.text.is_empty() {
        return Err(reject(reply, "the reply held neither an answer nor a tool call".to_owned()));
    }
    let mut problems = Vec::new();
    for (index, call) in calls.into_iter().enumerate() {
        let is_new =
            |id: &str| !used_ids.contains(id) && reply.calls.iter().all(|call| call.id != id);
        let id = if is_usable_id(&call.id) && is_new(&call.id) {
            call.id.clone()
        } else {
            own_id(&step.call(index))
        };
        let (call, problem) = read_call(call, id, tools);
        reply.calls.extend(call);
        problems.extend(problem);
    }
    if problems.is_empty() {
        Ok(reply)
    } else {
        Err(reject(reply, text::clip(&problems.join("; "), 2000).into()))
    }
}

/// The call, if a history can hold it, and what is wrong with it.
fn read_call(
    call: DraftCall,
    id: String,
    tools: &[Arc<ToolSpec>],
) -> (Option<ToolCall>, Option<String>) {
    let name = tool_name(&call.name, tools);
    let spec = tools.iter().find(|spec| spec.name.as_str() == name);
    let mut arguments = arguments::parse(&call.arguments);
    let problem = match (spec, &mut arguments) {
        (None, _) => Some(format!(
            "there is no tool `{}` ({})",
            text::clip(name, 80),
            text::suggest(name, tools.iter().map(|spec| spec.name.as_str()))
        )),
        (Some(_), Err(problem)) => Some(format!(
            "the arguments of `{name}` {problem}: {}",
            text::clip(&call.arguments, 300)
        )),
        (Some(spec), Ok(arguments)) => {
            arguments::coerce(arguments, spec.input_schema.value());
            spec.input_schema
                .check(arguments)
                .err()
                .map(|problem| format!("the arguments of `{name}` are wrong: {problem}"))
        }
    };
    let readable = name.parse().ok().zip(arguments.ok());
    (
        readable.map(|(tool, arguments)| ToolCall { id, tool, arguments: Json::from(arguments) }),
        problem,
    )
}

/// Takes off what a chat template left on the name, such as `<|channel|>commentary`.
fn tool_name<'a>(written: &'a str, tools: &[Arc<ToolSpec>]) -> &'a str {
    let name = written.split(['<', '\n']).next().unwrap_or_default().trim();
    let name = name.strip_prefix("functions.").unwrap_or(name);
    if tools.iter().any(|spec| spec.name.as_str() == name) { name } else { written }
}

fn is_usable_id(id: &str) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && id.chars().all(|character| character.is_ascii_graphic())
}

/// Nine letters and digits, which is the only form that Mistral takes.
fn own_id(call: &EventPath) -> String {
    Digest::of(call.as_str()).to_string()[..9].to_owned()
}

fn reject(mut reply: Reply, problem: String) -> Rejection {
    reply.text = text::clip(&reply.text, 1000).into_owned();
    Rejection { reply: reply.into(), problem }
}
