//! Graphs, without running them.

use std::sync::Arc;

use host_catalog::{Loader, Purpose};
use host_core::{Faults, Subject, text};
use host_graph::Definition;
use host_harness::{Error, Harness};

use crate::arguments::{Global, Graph};
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn dispatch(
    harness: &Harness,
    global: &Global,
    command: Graph,
) -> Result<Exit, Error> {
    let (Graph::Check { file } | Graph::Show { file, .. } | Graph::Test { file }) = &command;
    let file = harness.config().graph_file(file)?;
    match command {
        Graph::Check { .. } => {
            let loader = Loader {
                is_named: Arc::new(|_| true),
                ..harness.loader(Purpose::Check, None).await?
            };
            let catalog = loader.load(|_| true).await;
            Ok(report_check(global, &harness.check_nested(&Subject::Graph(file), &catalog)))
        }
        Graph::Show { session, .. } => {
            let events = match session {
                Some(session) => harness.events(&session).await?,
                None => Vec::new(),
            };
            let chart = host_graph::Chart::of(&Definition::read(&file)?, &events);
            Ok(global.report(&chart, chart.mermaid()))
        }
        Graph::Test { .. } => test(global, Definition::read(&file)?).await,
    }
}

fn report_check(global: &Global, faults: &Faults) -> Exit {
    match (global.json, faults.0.is_empty()) {
        (true, _) => terminal::print_json(&serde_json::json!({"faults": faults})),
        (false, true) => terminal::print("The graph has no faults."),
        (false, false) => views::faults("fault", faults),
    }
    Exit::done_if(faults.0.is_empty())
}

async fn test(global: &Global, graph: Definition) -> Result<Exit, Error> {
    let cases = host_graph::run_cases(&Arc::new(graph)).await?;
    if cases.is_empty() {
        return Err(host_core::Fault::new(
            "the graph has no tests",
            "add [[tests]] with `name`, `results` and `path`",
        )
        .into());
    }
    let lines = cases.iter().map(|case| match case.problems.is_empty() {
        true => format!("ok      {}\n", case.name),
        false => format!("FAILED  {}\n        {}\n", case.name, case.problems.join("\n        ")),
    });
    let failed = cases.iter().filter(|case| !case.problems.is_empty()).count();
    global.report(
        &cases,
        format_args!(
            "{}{}, {failed} failed",
            lines.collect::<String>(),
            text::count(cases.len(), "test")
        ),
    );
    Ok(Exit::done_if(failed == 0))
}
