//! Runs an author's cases in the real sandbox, and checks the plugin against the contract.

mod case;
mod scratch;

use std::sync::{Arc, Mutex, PoisonError};

use host_catalog::Purpose;
use host_core::{EventPath, Fault, Faults, Json, Observer, Source, ToolSpec};
use host_harness::{Error, Harness, UserDirs, Watch};
use serde::Serialize;

use self::case::{Case, Cases};
use self::scratch::Scratch;
use crate::Project;

const CASES_FILE: &str = "tests.toml";

/// A description goes to the model with every request.
const LONGEST_DESCRIPTION: usize = 300;

/// One case, or the contract.
#[derive(Debug, Serialize)]
pub struct Checked {
    pub name: String,
    /// Empty if it passed.
    pub problems: Vec<String>,
    pub printed: String,
}

/// The project must be built.
pub async fn test(project: &Project, user_dirs: &UserDirs) -> Result<Vec<Checked>, Error> {
    let path = project.folder.join(CASES_FILE);
    let Cases { case: cases } = if path.exists() {
        Source::read("the cases", &path)?.parse().strict()?
    } else {
        Cases::default()
    };
    let mut checked = vec![check_contract(project, user_dirs).await?];
    for case in cases {
        let watcher = Arc::new(Watcher::default());
        let mut problems = run(project, &case, user_dirs, Arc::clone(&watcher))
            .await
            .unwrap_or_else(|error| vec![error.to_string()]);
        let (printed, overreach) =
            std::mem::take(&mut *watcher.0.lock().unwrap_or_else(PoisonError::into_inner));
        problems.extend(overreach);
        checked.push(Checked { name: case.name, problems, printed });
    }
    Ok(checked)
}

/// Loading has checked that the schemas are valid.
async fn check_contract(project: &Project, user_dirs: &UserDirs) -> Result<Checked, Faults> {
    let name = project.manifest.name.as_str();
    let harness = Harness::new(
        project.config_from(Source::new(project.folder.join(CASES_FILE), ""), user_dirs.clone())?,
    );
    let catalog = harness.catalog(Purpose::Check, None, |plugin| plugin == name).await?;
    let entry = catalog
        .entry(name)
        .ok_or_else(|| Fault::new("the plugin did not load", "report this as a bug"))?;
    let mut problems: Vec<_> =
        entry.tools.iter().filter_map(|tool| check_description(&tool.spec)).collect();
    // Needs with no grant are the cases' concern.
    problems.extend(entry.faults.0.iter().filter(|_| entry.tools.is_empty()).map(Fault::to_string));
    Ok(Checked { name: "the contract".to_owned(), problems, printed: String::new() })
}

fn check_description(tool: &ToolSpec) -> Option<String> {
    match tool.description.chars().count() {
        0 => Some(format!("`{}` has no description", tool.name)),
        1..=LONGEST_DESCRIPTION => None,
        length => Some(format!(
            "the description of `{}` has {length} characters; keep it to {LONGEST_DESCRIPTION}",
            tool.name
        )),
    }
}

async fn run(
    project: &Project,
    case: &Case,
    user_dirs: &UserDirs,
    watcher: Arc<Watcher>,
) -> Result<Vec<String>, Error> {
    let scratch = Scratch::prepare(project, case).await?;
    let harness = Harness::new(project.config_from(scratch.config.clone(), user_dirs.clone())?);
    let (tool, arguments) =
        (project.tool(&case.tool), Json::from(serde_json::Value::from(case.arguments.clone())));
    let called = harness
        .call(&tool, &arguments, None, Watch { observer: watcher, ..Watch::default() })
        .await?;
    harness.close().await?;
    Ok([case.expect.check(&called.outcome, scratch.folder()), scratch.unanswered()].concat())
}

/// What the plugin printed, and each change that a `read` tool tried.
#[derive(Default)]
struct Watcher(Mutex<(String, Vec<String>)>);

impl Observer for Watcher {
    fn printed(&self, _: &EventPath, text: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0 += text;
    }

    fn overreached(&self, _: &EventPath, refusal: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).1.push(refusal.to_owned());
    }
}

/// The JSON Schema of `tests.toml`.
pub fn cases_schema() -> schemars::Schema {
    schemars::schema_for!(Cases)
}
