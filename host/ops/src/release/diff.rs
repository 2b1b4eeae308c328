//! What differs between two releases, or between one and the draft.

use std::collections::{BTreeMap, BTreeSet};

use host_catalog::archive::Files;
use host_core::{Fault, ReleaseName};
use host_evals::{Comparison, Results, compare};
use host_harness::{Content, Error, Harness};
use serde::Serialize;

#[derive(Serialize)]
pub struct Difference {
    pub from: ReleaseName,
    pub to: ReleaseName,
    /// A unified diff. It is empty where they are the same.
    pub content: String,
    pub scores: Vec<Comparison>,
}

/// By default from the live release, and to the draft.
pub async fn diff(
    harness: &Harness,
    from: Option<ReleaseName>,
    to: Option<ReleaseName>,
) -> Result<Difference, Error> {
    let live = harness.releases().await?.rollout().await?.live().cloned();
    let from =
        from.or(live).ok_or_else(|| Fault::new("no release is live", "name the two to compare"))?;
    let to = to.unwrap_or_else(ReleaseName::draft);
    let ((old, before), (new, after)) = (read(harness, &from).await?, read(harness, &to).await?);
    let mut content = String::new();
    for part in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old, &new].map(|parts| parts.get(part).map_or("", String::as_str));
        content +=
            &host_evals::diff(&format!("{from}: {part}"), old, &format!("{to}: {part}"), new);
    }
    let scores =
        before.zip(after).map(|(before, after)| compare(&before, &after)).unwrap_or_default();
    Ok(Difference { from, to, content, scores })
}

async fn read(
    harness: &Harness,
    name: &ReleaseName,
) -> Result<(BTreeMap<String, String>, Option<Vec<Results>>), Error> {
    if *name == ReleaseName::draft() {
        let (content, files) = super::capture::capture(harness).await?;
        return Ok((parts(content, files), None));
    }
    let releases = harness.releases().await?;
    let release = releases.get(name).await?;
    let (files, scores) = (releases.files(&release.content).await?, super::scores(&release)?);
    Ok((parts(release.content, files), Some(scores)))
}

/// Each as text. A file that is none stands as its digest.
fn parts(content: Content, files: Files) -> BTreeMap<String, String> {
    let files = files.into_iter().map(|(name, bytes)| {
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|_| format!("sha256 {}\n", content.files[&name]));
        (name, text)
    });
    let tools = content
        .tools
        .iter()
        .map(|(name, contract)| (format!("tool {name}"), format!("{contract:#}\n")));
    files
        .chain(tools)
        .chain(content.graphs)
        .chain([("settings".to_owned(), content.settings)])
        .collect()
}
