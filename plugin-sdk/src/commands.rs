//! Granted commands. The operator fixes the program and its arguments, and a tool fills the blanks.

use serde::Serialize;

pub use crate::bindings::agent_host::plugin::commands::{Command, Output};
use crate::{Error, Result, imports};

/// The commands that the operator has granted.
pub fn granted() -> Vec<Command> {
    imports::commands::granted()
}

/// `blanks` is a struct or a map, with a field for each blank. A status other than 0 is not an error.
pub fn run(slot: &str, blanks: &impl Serialize) -> Result<Output> {
    imports::commands::run(slot, &serde_json::to_string(blanks)?).map_err(Error::from_wit)
}
