//! `host plugin new`, `build` and `test`.

use std::path::Path;

use host_author::{Language, Project};
use host_core::HOST;
use host_harness::{Error, UserDirs};
use serde_json::json;

use crate::arguments::{Global, Lang};
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) fn new(global: &Global, folder: &Path, language: Lang) -> Result<Exit, Error> {
    let language = match language {
        Lang::Rust => Language::Rust,
        Lang::Python => Language::Python,
        Lang::Js => Language::JavaScript,
    };
    host_author::create(folder, language)?;
    terminal::say(format_args!(
        "Next: `{HOST} plugin test {}`, which builds it first.",
        folder.display()
    ));
    Ok(global.report(&json!({"folder": folder}), format_args!("Wrote {}.", folder.display())))
}

/// Opens a plugin's folder, and builds what is stale.
pub(super) fn built(folder: &Path) -> Result<Project, Error> {
    let mut project = Project::open(folder)?;
    project.build().map_err(Error::Plugin)?;
    Ok(project)
}

pub(super) fn build(global: &Global, folder: &Path) -> Result<Exit, Error> {
    let manifest = built(folder)?.manifest;
    let component = folder.join(&manifest.component);
    Ok(global.report(
        &json!({"component": component, "sha256": manifest.sha256}),
        format_args!("Built {}.", component.display()),
    ))
}

pub(super) async fn test(global: &Global, folder: &Path) -> Result<Exit, Error> {
    let checked = host_author::test(&built(folder)?, &UserDirs::find()?).await?;
    global.report(&checked, views::setup::checked(&checked));
    Ok(Exit::done_if(checked.iter().all(|checked| checked.problems.is_empty())))
}
