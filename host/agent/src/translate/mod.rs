//! The one place where what a model wrote becomes something to act on.
//!
//! Only what loses nothing is repaired. Where the meaning would have to be guessed, nothing runs
//! and the model is asked again.

mod arguments;
mod fit;
#[cfg(test)]
mod fuzz;
mod markup;
mod prose;
mod visible;

use std::collections::HashSet;
use std::sync::Arc;

use host_context::History;
use host_core::{
    Digest, Draft, DraftCall, EventPath, Finish, Json, Reply, Schema, ToolCall, ToolSpec, text,
};
use serde_json::Value;

use self::fit::Shape;
pub(crate) use self::visible::Visible;
use crate::built_in::BuiltIn;

/// The longest id that OpenAI takes back.
const LONGEST_ID: usize = 40;

/// A reply that cannot be used.
#[derive(Debug, PartialEq)]
pub(crate) struct Rejection {
    /// As much of it as can stand in a history that servers accept.
    pub(crate) reply: Box<Reply>,
    pub(crate) problem: String,
}

pub(crate) struct Translator<'a> {
    pub(crate) tools: &'a [Arc<ToolSpec>],
    pub(crate) output_schema: Option<&'a Schema>,
    /// Those of earlier calls.
    pub(crate) used_ids: &'a HashSet<String>,
    /// Where handles point, if the model knows of any.
    pub(crate) history: Option<&'a History>,
}

/// A reply's text without its reasoning.
pub(crate) fn spoken(draft: &Draft) -> String {
    prose::split_reasoning(&draft.text).1.trim().to_owned()
}

impl Translator<'_> {
    /// `step` is where the reply belongs.
    pub(crate) fn translate(&self, draft: Draft, step: &EventPath) -> Result<Reply, Rejection> {
        let (thought, spoken) = prose::split_reasoning(&draft.text);
        let reasoning = draft.reasoning + &thought;
        let mut reply = Reply {
            text: spoken.trim().to_owned(),
            reasoning,
            echo: draft.echo,
            calls: Vec::new(),
        };
        let read = match draft.finish {
            Finish::CutOff => {
                Err("the reply was cut off by the token limit; be briefer".to_owned())
            }
            Finish::Complete => self.read(&mut reply, draft.calls, step),
        };
        match read {
            Ok(()) => Ok(reply),
            Err(problem) => {
                reply.text = text::clip(&reply.text, 1000).into_owned();
                Err(Rejection { reply: reply.into(), problem: text::clip(&problem, 2000).into() })
            }
        }
    }

    /// A call's arguments with the value of each handle in its place. The history keeps the handles.
    pub(crate) fn expanded(&self, call: &ToolCall) -> Result<Json, String> {
        let spec = self.tools.iter().find(|spec| spec.name == call.tool);
        let Some(spec) = spec.filter(|_| call.arguments.as_str().contains('@')) else {
            return Ok(call.arguments.clone());
        };
        let mut arguments = call.arguments.parse().map_err(|error| error.to_string())?;
        self.expand(&mut arguments, spec).map(|()| arguments.into())
    }

    fn expand(&self, arguments: &mut Value, spec: &ToolSpec) -> Result<(), String> {
        match self.history.filter(|_| !BuiltIn::is_named(spec.name.as_str())) {
            Some(history) => fit::expand(arguments, Shape::of(&spec.input_schema), history),
            None => Ok(()),
        }
    }

    fn read(
        &self,
        reply: &mut Reply,
        mut calls: Vec<DraftCall>,
        step: &EventPath,
    ) -> Result<(), String> {
        if calls.is_empty() {
            (reply.text, calls) = markup::take_calls(&reply.text, self.tools)?;
        }
        if calls.is_empty() {
            return self.read_answer(&mut reply.text);
        }
        let mut problems = Vec::new();
        for (index, call) in calls.into_iter().enumerate() {
            let is_new = !self.used_ids.contains(&call.id)
                && reply.calls.iter().all(|other| other.id != call.id);
            let id = if is_usable_id(&call.id) && is_new {
                call.id.clone()
            } else {
                own_id(&step.call(index))
            };
            let name = tool_name(&call.name, self.tools);
            let mut arguments = arguments::parse(&call.arguments);
            problems.extend(self.check_call(name, &mut arguments, &call.arguments).err());
            // Only a call that can be read may stand in a history.
            let readable = name.parse().ok().zip(arguments.ok());
            reply.calls.extend(readable.map(|(tool, arguments)| ToolCall {
                id,
                tool,
                arguments: arguments.into(),
            }));
        }
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }

    fn read_answer(&self, text: &mut String) -> Result<(), String> {
        if text.is_empty() {
            return Err("the reply held neither an answer nor a tool call".to_owned());
        }
        let Some(schema) = self.output_schema else {
            return Ok(());
        };
        let mut answer = fit::parse_answer(text, Shape::of(schema))
            .ok_or("the answer must be nothing but JSON, with no key twice and no whole number beyond 64 bits")?;
        fit::repair(&mut answer, schema);
        schema
            .check(&answer)
            .map_err(|problem| format!("the answer does not fit its schema: {problem}"))?;
        *text = answer.to_string();
        Ok(())
    }

    fn check_call(
        &self,
        name: &str,
        arguments: &mut Result<Value, &str>,
        written: &str,
    ) -> Result<(), String> {
        let spec = self.tools.iter().find(|spec| spec.name.as_str() == name).ok_or_else(|| {
            let advice = text::suggest(name, self.tools.iter().map(|spec| spec.name.as_str()));
            format!("there is no tool `{}` ({advice})", text::clip(name, 80))
        })?;
        let arguments = arguments.as_mut().map_err(|problem| {
            format!("the arguments of `{name}` {problem}: {}", text::clip(written, 300))
        })?;
        fit::repair(arguments, &spec.input_schema);
        let mut whole = arguments.clone();
        let checked = self.expand(&mut whole, spec).and_then(|()| spec.input_schema.check(&whole));
        checked.map_err(|problem| format!("the arguments of `{name}` are wrong: {problem}"))
    }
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
