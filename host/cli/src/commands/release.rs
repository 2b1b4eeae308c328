use std::path::PathBuf;

use host_core::{HOST, ReleaseName};
use host_evals::{Options, Suite};
use host_harness::{Error, Harness};
use host_ops::release::{self, Gates, Reach};
use serde_json::json;

use crate::arguments::Global;
use crate::arguments::improving::{Pace, Release};
use crate::exit::Exit;
use crate::views::evals as views;

pub(super) async fn dispatch(
    harness: &Harness,
    global: &Global,
    command: Release,
) -> Result<Exit, Error> {
    let rollout = match command {
        Release::Create { name, eval, pace } => {
            return create(harness, global, name, eval, pace).await;
        }
        Release::List => {
            return release::list(harness)
                .await
                .map(|all| global.report(&all, views::releases(&all)));
        }
        Release::Diff { mut names } => {
            let to = names.pop();
            return release::diff(harness, names.pop(), to)
                .await
                .map(|difference| global.report(&difference, views::difference(&difference)));
        }
        Release::Promote { name, percent, users, all, accept_drop } => {
            let canary = (percent.is_some() || !users.is_empty())
                .then_some(Reach::Canary { users, percent });
            release::promote(
                harness,
                &name,
                canary.or(all.then_some(Reach::Everybody)),
                accept_drop,
            )
            .await?
        }
        Release::Rollback { reason } => release::roll_back(harness, reason).await?,
    };
    Ok(global.report(
        &json!({"live": rollout.live(), "canary": rollout.canary}),
        views::rollout(&rollout),
    ))
}

async fn create(
    harness: &Harness,
    global: &Global,
    name: Option<ReleaseName>,
    mut files: Vec<PathBuf>,
    pace: Pace,
) -> Result<Exit, Error> {
    let config = harness.config();
    if files.is_empty() {
        files.extend(config.settings.releases.evals.iter().map(|file| config.source.resolve(file)));
    }
    let suites = files.iter().map(|file| pace.suite(file)).collect::<Result<Vec<_>, _>>()?;
    let creating =
        async |options: &Options<'_>| release::create(harness, name, &suites, options).await;
    let Some((created, results)) =
        pace.showing(suites.iter().map(Suite::runs).sum(), creating).await?
    else {
        return Ok(Exit::Cancelled);
    };
    let gates = Gates::of(harness, &results, &harness.releases().await?.rollout().await?).await?;
    let (name, shown) =
        (&created.name, results.iter().map(views::results).collect::<Vec<_>>().join("\n\n"));
    let next = if gates.are_passed() {
        format!(" Next: `{HOST} release promote {name}`.")
    } else {
        String::new()
    };
    global.report(
        &json!({"release": name, "results": results, "gates": gates}),
        format_args!("{shown}\n{}\nCreated {name}.{next}", views::gates(&gates)),
    );
    Ok(Exit::done_if(gates.are_passed()))
}
