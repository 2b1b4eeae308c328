//! The rest of what a tool can ask of the host.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::agent_host::plugin::types::Answer;
use crate::{Error, Found, Result, imports};

/// The operator's settings. Name their type in [`crate::plugin!`], and the host checks them before any call.
pub fn settings<T: DeserializeOwned>() -> Result<T> {
    Ok(serde_json::from_str(&imports::settings::get())?)
}

/// Calls a granted plugin's tool by its full name, such as `files_read`.
pub fn call<T: DeserializeOwned>(tool: &str, arguments: &impl Serialize) -> Result<Found<T>> {
    Ok(
        match imports::plugins::call(tool, &serde_json::to_string(arguments)?)
            .map_err(Error::from_wit)?
        {
            Answer::Value(json) => Found::Match(serde_json::from_str(&json)?),
            Answer::NoMatch(what) => Found::Nothing(what),
        },
    )
}

/// The slot that a model `named`, or the only one granted. For a plugin whose need is `*`.
pub fn choose<T>(granted: Vec<T>, slot_of: impl Fn(&T) -> &str, named: Option<&str>) -> Result<T> {
    let slots = granted.iter().map(&slot_of).collect::<Vec<_>>().join(", ");
    let is_only = granted.len() == 1;
    let chosen =
        granted.into_iter().find(|item| named.map_or(is_only, |named| named == slot_of(item)));
    chosen.ok_or_else(|| Error::invalid_input(format_args!("name one of: {slots}")))
}

/// Tells whoever waits how far the call has come.
pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    imports::progress::report(done, total, message);
}

/// Shows in `host call` and `host plugin test`, as does anything printed. No model sees it.
pub fn log(message: impl std::fmt::Display) {
    eprintln!("{message}");
}
