//! Builds and searches the indexes of documents.

use std::collections::BTreeMap;

use host_core::{Fault, text};
use host_harness::{Error, Harness};

use crate::arguments::{Global, Index};
use crate::exit::Exit;
use host_core::text::one_line;

pub(super) async fn index(
    harness: &Harness,
    global: &Global,
    arguments: Index,
) -> Result<Exit, Error> {
    let all = || harness.config().settings.indexes.keys().cloned().collect();
    let names: Vec<String> = arguments.name.map_or_else(all, |name| vec![name]);
    if names.is_empty() {
        return Err(Fault::new(
            "the config has no index",
            "add one:\n[indexes.docs]\npath = \"docs\"",
        )
        .into());
    }
    match arguments.search {
        Some(query) => search(harness, global, names, &query).await,
        None => refresh(harness, global, names).await,
    }
}

async fn refresh(harness: &Harness, global: &Global, names: Vec<String>) -> Result<Exit, Error> {
    let (mut reports, mut lines) = (BTreeMap::new(), Vec::new());
    for name in names {
        let report = harness.library(&name).await?.refresh().await?;
        lines.push(format!(
            "{name}: {}, {} read anew, {} gone",
            text::count(report.files, "file"),
            report.updated,
            report.removed
        ));
        lines.extend(
            report
                .skipped
                .iter()
                .map(|file| one_line(&format!("skipped {}: {}", file.path, file.why))),
        );
        lines.extend(report.unembedded.iter().map(|why| {
            format!("error: some files have no vectors yet; run this again to add them. {why}")
        }));
        reports.insert(name, report);
    }
    global.report(&reports, lines.join("\n"));
    Ok(Exit::done_if(reports.values().all(|report| report.unembedded.is_none())))
}

async fn search(
    harness: &Harness,
    global: &Global,
    names: Vec<String>,
    query: &str,
) -> Result<Exit, Error> {
    let (mut reports, mut parts) = (BTreeMap::new(), Vec::new());
    for name in names {
        let found = harness.library(&name).await?.search(query).await?;
        parts.extend(found.passages.iter().map(|passage| {
            format!("{}\n  {}", passage.source, passage.text.replace('\n', "\n  "))
        }));
        parts.extend(found.note.clone());
        reports.insert(name, found);
    }
    Ok(global.report(
        &reports,
        if parts.is_empty() { "Nothing matched.".to_owned() } else { parts.join("\n\n") },
    ))
}
