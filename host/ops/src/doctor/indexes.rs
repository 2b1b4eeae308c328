//! Whether each index can be searched, and how far it is behind its folder.

use host_core::{Fault, Faults, HOST, text};
use host_harness::{Error, Harness};

use super::{Contact, Findings};

pub(super) async fn examine(
    harness: &Harness,
    contact: Contact,
    findings: &mut Findings,
) -> Vec<String> {
    let mut lines = Vec::new();
    for name in harness.config().settings.indexes.keys() {
        let examined =
            examine_one(harness, name, contact, &mut findings.notes).await.map_err(|error| {
                match error {
                    Error::Usage(faults) | Error::Plugin(faults) => faults,
                    Error::Store(error) => Fault::new(
                        text::with_causes(&error),
                        match harness.config().is_shared() {
                            true => "mend the store first".to_owned(),
                            false => format!("delete that file, and run `{HOST} index`"),
                        },
                    )
                    .into(),
                }
            });
        lines.extend(findings.faults.keep(examined));
    }
    lines
}

async fn examine_one(
    harness: &Harness,
    name: &str,
    contact: Contact,
    notes: &mut Faults,
) -> Result<String, Error> {
    let place = |key| harness.config().source.place(&["indexes", name, key]);
    harness.search_spec(name)?;
    let library = harness.library(name).await?;
    let (files, behind) = library.backlog().await?;
    if behind > 0 {
        let message = format!(
            "index `{name}` is {} behind its folder, which the next search must wait for",
            text::count(behind, "file")
        );
        notes.push(Fault::new(message, format!("run `{HOST} index`")).at(place("path")));
    }
    let vectors = match library.embedder() {
        None => "no embedding model".to_owned(),
        Some(_) if contact == Contact::Offline => {
            "its embedding model is not contacted (--offline)".to_owned()
        }
        Some(model) => {
            let vectors = model.embed(&["ping"]).await.map_err(|error| {
                let fix = "start the server with embeddings on, or correct `base_url` and `model`";
                Fault::new(format!("the embedding model of index `{name}`: {error}"), fix)
                    .at(place("embeddings"))
            })?;
            format!("{} gives {} dimensions", model.name(), vectors.concat().len())
        }
    };
    Ok(format!("index {name}: {}, {vectors}", text::count(files, "file")))
}
