//! Tools with no model: `tools`, `call` and `mcp`.

use std::sync::Arc;

use host_core::{EventPath, Fault, HOST, Json, Observer, Outcome};
use host_harness::{Error, Harness, Reloading, Watch};
use serde_json::Value;

use crate::arguments::{Call, Global, Tools};
use crate::exit::Exit;
use crate::signals::Interrupt;
use crate::{terminal, views};

pub(super) async fn tools(
    harness: &Harness,
    global: &Global,
    arguments: Tools,
) -> Result<Exit, Error> {
    let agent = arguments.agent.map(|name| harness.agent_settings(&name)).transpose()?;
    let workspace = arguments.mount.workspace(harness)?;
    let toolbox = harness.toolbox(&agent.unwrap_or_default(), workspace).await?;
    views::faults("warning", &toolbox.warnings);
    let specs: Vec<_> = toolbox.specs().cloned().collect();
    if global.json {
        terminal::print_json(&specs);
    } else if specs.is_empty() {
        terminal::say(format!(
            "No plugin is on. `--dir FOLDER` turns on the built-in `files`, and `{HOST} doctor` shows the rest."
        ));
    } else {
        terminal::print(views::setup::tools(&specs));
    }
    Ok(Exit::Done)
}

pub(super) async fn call(harness: &Harness, global: &Global, call: Call) -> Result<Exit, Error> {
    let text = if call.arguments == "-" { terminal::read_stdin()? } else { call.arguments };
    let arguments = Json::from_text(text).map_err(|error| {
        Fault::new(
            format!("the arguments are not JSON: {error}"),
            r#"give one object in single quotes, such as '{"path": "app.log"}'"#,
        )
    })?;
    let interrupt = Interrupt::listen();
    let watch = Watch { observer: Arc::new(ShowPrinted), cancel: interrupt.token.clone() };
    let report =
        harness.call(&call.tool, &arguments, call.mount.workspace(harness)?, watch).await?;
    match &report.outcome {
        _ if global.json => terminal::print_json(&report),
        Outcome::Value(value) => match value.parse() {
            Ok(Value::String(text)) => terminal::print(text),
            Ok(value) => terminal::print(format_args!("{value:#}")),
            Err(_) => terminal::print(value),
        },
        Outcome::NoMatch(what) => terminal::say(format_args!("Nothing matched: {what}")),
        Outcome::Error(error) => terminal::say(format_args!("error: {}: {error}", call.tool)),
    }
    Ok(if matches!(report.outcome, Outcome::Error(_)) { Exit::Failed } else { Exit::Done })
}

pub(super) async fn mcp(harness: &Harness, arguments: Tools) -> Result<Exit, Error> {
    let host =
        Reloading::start(harness, arguments.agent, arguments.mount.workspace(harness)?).await?;
    let interrupt = Interrupt::listen();
    let served = host_mcp::serve_stdio(host, interrupt.token.clone(), |faults| {
        views::faults("warning", faults)
    })
    .await;
    Ok(served.map_or_else(
        |why| {
            terminal::say(format_args!("error: cannot serve MCP: {why}"));
            Exit::Failed
        },
        |()| Exit::Done,
    ))
}

struct ShowPrinted;

impl Observer for ShowPrinted {
    fn printed(&self, _: &EventPath, text: &str) {
        const MOST_LINES: usize = 50;

        for line in text.lines().take(MOST_LINES) {
            terminal::say(format_args!("plugin printed: {}", host_core::text::clip(line, 500)));
        }
        if let left @ 1.. = text.lines().skip(MOST_LINES).count() {
            terminal::say(format_args!("plugin printed {left} more lines"));
        }
    }
}
