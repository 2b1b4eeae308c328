//! The commands for changing an agent on figures.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use host_core::{ReleaseName, SessionId, UserName};

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Sessions {
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<SessionId>,
    /// This many of the latest sessions of agents and graphs
    #[arg(long, value_name = "COUNT")]
    pub(crate) last: Option<u32>,
}

#[derive(Args)]
pub(crate) struct Replay {
    #[command(flatten)]
    pub(crate) sessions: Sessions,
    /// With `live`, `read` tools run for real
    #[arg(long, default_value = "recorded", ignore_case = true)]
    pub(crate) tools: Tools,
    /// On this release [default: the files as they are]
    #[arg(long, value_name = "NAME")]
    pub(crate) release: Option<ReleaseName>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Tools {
    Recorded,
    Live,
}

#[derive(Args)]
pub(crate) struct Eval {
    pub(crate) file: PathBuf,
    /// Only the cases whose names hold this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) case: Option<String>,
    /// On this release [default: the files as they are]
    #[arg(long, value_name = "NAME")]
    pub(crate) release: Option<ReleaseName>,
    /// Also write a page with charts and traces
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Also write JUnit's XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) pace: Pace,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Pace {
    /// Runs of each case [default: the file's, else 1]
    #[arg(long, value_name = "COUNT")]
    pub(crate) repeat: Option<NonZeroU32>,
    /// Runs at once
    #[arg(long, short, default_value = "4", value_name = "COUNT")]
    pub(crate) jobs: NonZeroUsize,
}

#[derive(Subcommand)]
pub(crate) enum Release {
    /// Fix the set-up as it is, and score it
    Create {
        /// [default: r1, r2 and so on]
        name: Option<ReleaseName>,
        /// A file of cases [default: `evals` under [releases]]
        #[arg(long, value_name = "FILE")]
        eval: Vec<PathBuf>,
        #[command(flatten)]
        pace: Pace,
    },
    /// List the releases
    List,
    /// Show what differs: from the live release to the draft or to one other, or between two
    Diff {
        #[arg(value_name = "NAME", num_args = 0..=2)]
        names: Vec<ReleaseName>,
    },
    /// Take a release through the gates: the first to everybody, and any other to a canary of 10%
    Promote {
        name: ReleaseName,
        /// A canary for this share of users
        #[arg(long, value_parser = percent)]
        percent: Option<u8>,
        /// A canary for these users
        #[arg(long, value_delimiter = ',', value_name = "NAME,…")]
        users: Vec<UserName>,
        /// To everybody
        #[arg(long, conflicts_with_all = ["percent", "users"])]
        all: bool,
        /// Why it may score worse than the live release
        #[arg(long, value_name = "REASON", value_parser = reason)]
        accept_drop: Option<String>,
    },
    /// Take back the canary, or else the live release
    Rollback {
        #[arg(long, value_parser = reason)]
        reason: Option<String>,
    },
}

fn percent(text: &str) -> Result<u8, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| (1..100).contains(percent))
        .ok_or("give 1 to 99, or --all")
}

fn reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("give it in words")
}
