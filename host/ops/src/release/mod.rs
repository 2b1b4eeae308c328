//! Making releases, holding them against each other, and putting them before users.

mod capture;
mod diff;

use host_core::{Act, Fault, Faults, HOST, Json, ReleaseName, StoreError, UserName};
use host_evals::{Comparison, Options, Results, Suite, compare};
use host_harness::{Canary, Error, Harness, Release, Rollout};
use jiff::Timestamp;
use serde::Serialize;

pub use self::diff::{Difference, diff};

/// Who gets a release.
pub enum Reach {
    Everybody,
    /// What is not given stays as it is.
    Canary {
        users: Vec<UserName>,
        percent: Option<u8>,
    },
}

/// What the first two gates make of a release.
#[derive(Serialize)]
pub struct Gates {
    /// Each suite whose completion is too low. Nothing lets such a release through.
    pub shortfalls: Vec<String>,
    pub live: Option<ReleaseName>,
    pub comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Listed {
    pub name: ReleaseName,
    pub created: Timestamp,
    pub by: UserName,
    /// `live`, `canary for …`, or nothing.
    pub standing: String,
    pub note: Option<String>,
    /// The lowest of its suites'.
    pub completion: Option<f64>,
}

/// Fixes the set-up as it is, scores exactly that, and stores it. `None` if it is cancelled.
pub async fn create(
    harness: &Harness,
    name: Option<ReleaseName>,
    suites: &[Suite],
    options: &Options<'_>,
) -> Result<Option<(Release, Vec<Results>)>, Error> {
    let releases = harness.releases().await?;
    let taken = releases.names().await?;
    let numbered = || {
        (taken.len() + 1..)
            .map(|number| format!("r{number}"))
            .find(|name| !taken.contains(name))?
            .parse()
            .ok()
    };
    let name = name.or_else(numbered).unwrap_or_else(ReleaseName::draft);
    releases.check_free(&name).await?;
    if suites.is_empty()
        || suites
            .iter()
            .enumerate()
            .any(|(index, suite)| suites[..index].iter().any(|other| other.name() == suite.name()))
    {
        let fix = "pass --eval FILE, or set `evals = [\"FILE\"]` under [releases]";
        return Err(
            Fault::new("a release needs files of cases, each with a name of its own", fix).into()
        );
    }
    let (content, files) = capture::capture(harness).await?;
    for bytes in files.into_values() {
        releases.keep_file(bytes).await?;
    }
    let mut release = Release::new(name, harness.user().clone(), content);
    let (fixed, mut results) = (harness.on_release(release.clone()).await?, Vec::new());
    for suite in suites {
        let Some(scored) = host_evals::run(&fixed, suite, options).await? else { return Ok(None) };
        results.push(scored);
    }
    let stored: Vec<_> = results.iter().cloned().map(Results::without_traces).collect();
    release.evals = Json::from(serde_json::json!(stored));
    crate::trust::keep_name(harness.config())?;
    releases.add(&release, harness.user()).await?;
    Ok(Some((release, results)))
}

pub async fn list(harness: &Harness) -> Result<Vec<Listed>, Error> {
    let releases = harness.releases().await?;
    let rollout = releases.rollout().await?;
    let listed = |release: Release| {
        let standing = match &rollout.canary {
            _ if rollout.live() == Some(&release.name) => "live".to_owned(),
            Some(canary) if canary.release == release.name => format!("canary for {canary}"),
            _ => String::new(),
        };
        let completion = scores(&release)?
            .iter()
            .filter_map(|results| Some(results.scores.get(&host_evals::Score::Completion)?.mean))
            .reduce(f64::min);
        Ok(Listed {
            note: rollout.note(&release.name).map(str::to_owned),
            name: release.name,
            created: release.created,
            by: release.by,
            standing,
            completion,
        })
    };
    releases.list().await?.into_iter().map(listed).collect()
}

impl Gates {
    /// Against the release that is live in `rollout`.
    pub async fn of(
        harness: &Harness,
        results: &[Results],
        rollout: &Rollout,
    ) -> Result<Self, Error> {
        let least = harness.config().settings.releases.min_completion.0;
        let before = match rollout.live() {
            Some(live) => scores(&harness.releases().await?.get(live).await?)?,
            None => Vec::new(),
        };
        Ok(Self {
            shortfalls: results.iter().filter_map(|results| results.shortfall(least)).collect(),
            live: rollout.live().cloned(),
            comparisons: compare(&before, results),
        })
    }

    pub fn drops(&self) -> impl Iterator<Item = String> {
        self.comparisons.iter().flat_map(|comparison| {
            comparison.drops.iter().map(|drop| format!("{}: {drop}", comparison.suite))
        })
    }

    pub fn are_passed(&self) -> bool {
        self.shortfalls.is_empty() && self.drops().next().is_none()
    }

    fn admit(&self, name: &ReleaseName, accepted_drop: Option<&str>) -> Result<(), Faults> {
        let short = self.shortfalls.iter().map(|why| {
            Fault::new(
                format!("{name} fails the first gate: {why}"),
                "mend what its cases show, and create another",
            )
        });
        let drops = self.drops().filter(|_| accepted_drop.is_none()).map(|why| {
            let fix = format!(
                "see `{HOST} release diff {name}`; to go on all the same, pass --accept-drop REASON"
            );
            Fault::new(format!("{name} fails the second gate: {why}"), fix)
        });
        Faults(short.chain(drops).collect()).or(())
    }
}

/// Through the gates, to a canary or to everybody. With no `reach`, the first release goes to everybody and any other to a tenth.
pub async fn promote(
    harness: &Harness,
    name: &ReleaseName,
    reach: Option<Reach>,
    accepted_drop: Option<String>,
) -> Result<Rollout, Error> {
    let releases = harness.releases().await?;
    let results = scores(&releases.get(name).await?)?;
    check(harness, name).await?;
    let promote = async move |rollout: &mut Rollout| {
        let running = rollout.canary.clone().filter(|canary| canary.release == *name);
        if rollout.live() == Some(name) || (running.is_some() && reach.is_none()) {
            return Ok(None);
        }
        if let Some(other) = rollout.canary.as_ref().filter(|_| running.is_none()) {
            return Err(Fault::new(
                format!("{} is the canary", other.release),
                "promote it with --all, or roll it back, first",
            )
            .into());
        }
        // A canary has been through the gates, against the same release.
        if running.is_none() {
            let gates = Gates::of(harness, &results, rollout).await?;
            gates.admit(name, accepted_drop.as_deref()).map_err(Error::Plugin)?;
            if let Some(why) = rollout.objection(name).filter(|_| accepted_drop.is_none()) {
                let fault = Fault::new(
                    format!("{name} was rolled back: {why}"),
                    "to try it again all the same, pass --accept-drop REASON",
                );
                return Err(Error::Plugin(fault.into()));
            }
            rollout.admit(name, accepted_drop.as_deref());
        }
        let to = match (reach, rollout.live()) {
            (Some(Reach::Canary { .. }), None) => {
                return Err(Fault::new(
                    "no release is live to hold a canary against",
                    "promote the first to everybody",
                )
                .into());
            }
            (Some(Reach::Everybody), _) | (None, None) => {
                rollout.make_live(name.clone());
                "everybody".to_owned()
            }
            (reach, Some(_)) => {
                let fresh = || Canary {
                    release: name.clone(),
                    users: Vec::new(),
                    percent: if reach.is_none() { 10 } else { 0 },
                    since: Timestamp::now(),
                };
                let canary = rollout.canary.insert(running.unwrap_or_else(fresh));
                if let Some(Reach::Canary { users, percent }) = reach {
                    canary.percent = percent.unwrap_or(canary.percent);
                    if !users.is_empty() {
                        canary.users = users;
                    }
                }
                canary.to_string()
            }
        };
        Ok(Some(Act::Promoted { name: name.clone(), to, accepted_drop }))
    };
    releases.change(harness.user(), promote).await
}

/// Takes back the canary, or else the live release, for the last before it that can still run. It passes no gate.
pub async fn roll_back(harness: &Harness, reason: Option<String>) -> Result<Rollout, Error> {
    let roll_back = async move |rollout: &mut Rollout| {
        let had_canary = rollout.canary.is_some();
        let act = rollout.roll_back(reason.unwrap_or_else(|| format!("by {}", harness.user())));
        let act = act.ok_or_else(|| {
            Fault::new(
                "there is no canary, and no earlier release",
                format!("to stop an agent, use `{HOST} brake on`"),
            )
        })?;
        while let Some(earlier) = rollout.live().filter(|_| !had_canary) {
            match check(harness, earlier).await {
                Err(Error::Plugin(_) | Error::Usage(_)) if rollout.skip() => {}
                checked => return checked.map(|()| Some(act)),
            }
        }
        Ok(Some(act))
    };
    harness.releases().await?.change(harness.user(), roll_back).await
}

/// Whether it can run here: with the site's models, trust and grants as they are now.
pub async fn check(harness: &Harness, name: &ReleaseName) -> Result<(), Error> {
    let released = harness.on(Some(name)).await?;
    let catalog = released.catalog(host_catalog::Purpose::Run, None, |_| true).await?;
    let named = |fault: &Fault| Fault {
        message: format!("{name} cannot run: {}", fault.message),
        ..fault.clone()
    };
    Faults(catalog.entries.iter().flat_map(|entry| entry.obstacles().map(named)).collect())
        .or(())
        .map_err(Error::Plugin)
}

fn scores(release: &Release) -> Result<Vec<Results>, StoreError> {
    release
        .evals
        .parse()
        .map_err(|error| StoreError::backend(format!("read the scores of {}", release.name), error))
}
