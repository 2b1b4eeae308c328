//! Connects the contract's two functions to a plugin's tools.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::agent_host::plugin::types::{self, Answer};
use crate::bindings::exports::agent_host::plugin::tools::{self, Description, Effect, Guest};
use crate::{Error, Found, Result, schema};

thread_local! {
    static IDEMPOTENCY_KEY: RefCell<String> = const { RefCell::new(String::new()) };
}

/// The key of the call under way: the same when it is tried again or resumed, and different for
/// every other call. Pass it to a service that can drop a repeated request.
pub fn idempotency_key() -> String {
    IDEMPOTENCY_KEY.with_borrow(String::clone)
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    /// Of the input and of the output.
    pub schemas: fn() -> (String, String),
    pub call: fn(&str) -> Result<Answer>,
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "put `#[tool(…)]` on the function"
)]
pub trait IsTool {
    const TOOL: Tool;
}

pub trait Plugin {
    const TOOLS: &[Tool];
    const SETTINGS_SCHEMA: Option<fn() -> String> = None;
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return `host_sdk::Result<T>`, where `T` derives `Serialize` and `JsonSchema`"
)]
pub trait Reply {
    type Value: Serialize + JsonSchema + Any;

    fn into_found(self) -> Result<Found<Self::Value>>;
}

impl<T: Serialize + JsonSchema + Any> Reply for Result<T> {
    type Value = T;

    fn into_found(self) -> Result<Found<T>> {
        self.map(Found::Match)
    }
}

impl<T: Serialize + JsonSchema + Any> Reply for Result<Found<T>> {
    type Value = T;

    fn into_found(self) -> Self {
        self
    }
}

pub fn schemas<Arguments: JsonSchema, R: Reply>(_: fn(Arguments) -> R) -> (String, String) {
    (schema::of_input::<Arguments>(), schema::of_output::<R::Value>())
}

pub fn call<Arguments: DeserializeOwned, R: Reply>(
    run: fn(Arguments) -> R,
    arguments: &str,
) -> Result<Answer> {
    let size_hint = arguments.len();
    // The schema of a nested struct takes any key, and a misspelt one must not fall to its default.
    let (mut reader, mut unknown) = (serde_json::Deserializer::from_str(arguments), None);
    let arguments = serde_ignored::deserialize(&mut reader, |key| unknown = Some(key.to_string()))
        .map_err(Error::invalid_input)?;
    if let Some(key) = unknown {
        return Err(Error::invalid_input(format_args!("there is no argument `{key}`")));
    }
    Ok(match run(arguments).into_found()? {
        // A long text is the usual large answer, and serde_json escapes one a byte at a time.
        Found::Match(ref value)
            if let Some(text) = (value as &dyn Any).downcast_ref::<String>() =>
        {
            let mut json = String::with_capacity(text.len() + text.len() / 16 + 2);
            json.push('"');
            v_jsonescape::escape_string(text, &mut json);
            Answer::Value(json + "\"")
        }
        Found::Match(value) => {
            // Growing a buffer copies it, and each page touched must be reset after the call.
            let mut json = Vec::with_capacity(size_hint);
            serde_json::to_writer(&mut json, &value)?;
            Answer::Value(String::from_utf8(json)?)
        }
        Found::Nothing(message) => Answer::NoMatch(message),
    })
}

pub struct Exported<P>(PhantomData<P>);

impl<P: Plugin> Guest for Exported<P> {
    fn describe() -> Description {
        let tools = P::TOOLS.iter().map(|tool| {
            let (input_schema, output_schema) = (tool.schemas)();
            let (name, description) = (tool.name.to_owned(), tool.description.to_owned());
            tools::Tool { name, description, input_schema, output_schema, effect: tool.effect }
        });
        Description {
            tools: tools.collect(),
            settings_schema: P::SETTINGS_SCHEMA.map(|schema| schema()),
        }
    }

    fn call(
        name: String,
        arguments: String,
        idempotency_key: String,
    ) -> Result<Answer, types::Error> {
        IDEMPOTENCY_KEY.set(idempotency_key);
        let tool = P::TOOLS.iter().find(|tool| tool.name == name);
        let tool = tool.ok_or_else(|| Error::not_found(format_args!("there is no tool `{name}`")));
        tool.and_then(|tool| (tool.call)(&arguments)).map_err(Error::into_wit)
    }
}
