//! Runs whichever commands the operator grants, and keeps their output short.

mod excerpt;

use host_sdk::{Result, commands, tool};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

host_sdk::plugin!(list, run);

#[derive(Serialize, JsonSchema)]
struct Listed {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    /// A JSON Schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    blanks: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
struct Ran {
    status: i32,
    /// All of a short output. Of a long one, the lines that show a failure, and the end.
    output: String,
}

/// Lists the commands that can be run, and the blanks of each.
#[tool(read)]
fn list() -> Result<Vec<Listed>> {
    let describe = |command: commands::Command| {
        let schema: Value = serde_json::from_str(&command.blanks_schema)?;
        let has_blanks = schema["properties"].as_object().is_some_and(|blanks| !blanks.is_empty());
        Ok(Listed {
            name: command.slot,
            description: command.description,
            blanks: has_blanks.then_some(schema),
        })
    };
    commands::granted().into_iter().map(describe).collect()
}

/// Runs a command, and gives its exit status and the lines that show any failure.
#[tool(once)]
fn run(name: String, blanks: Option<Map<String, Value>>) -> Result<Ran> {
    let ran = commands::run(&name, &blanks.unwrap_or_default())?;
    Ok(Ran { status: ran.status, output: excerpt::of(&ran.output, ran.status) })
}
