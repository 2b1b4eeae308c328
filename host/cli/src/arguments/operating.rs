//! The commands for a host that many people share.

use clap::{Args, Subcommand, ValueEnum};
use host_core::{Span, ToolName, UserName};
use jiff::Timestamp;

#[derive(Subcommand)]
pub(crate) enum Token {
    /// Print a new token; only its hash is kept
    Create {
        /// Also the name of its user
        name: UserName,
        #[arg(long, default_value = "user", ignore_case = true)]
        role: Role,
        #[arg(long, value_delimiter = ',', value_name = "GROUP,…")]
        groups: Vec<String>,
        /// For a chat front end or a gateway, which names each user in a header
        #[arg(long)]
        proxy: bool,
    },
    /// List the tokens
    List,
    /// End a token, at once
    Revoke { name: UserName },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Role {
    User,
    Approver,
    Admin,
}

#[derive(Subcommand)]
pub(crate) enum Store {
    /// Copy the SQLite store, whole, into the empty PostgreSQL that `store` names
    Move,
}

#[derive(Subcommand)]
pub(crate) enum Brake {
    /// Set a brake
    On {
        #[command(flatten)]
        target: Target,
        /// What users are told [default: the config's]
        #[arg(long)]
        message: Option<String>,
    },
    /// Release a brake, and let served sessions go on
    Off(Target),
    /// List the brakes that are on
    List,
}

/// With neither, everything.
#[derive(Args)]
pub(crate) struct Target {
    /// Only this tool
    #[arg(long, value_name = "NAME")]
    pub(crate) tool: Option<ToolName>,
    /// Only this agent or graph
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
}

#[derive(Args)]
pub(crate) struct Audit {
    /// A date, a time, or how long ago, such as 2h
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Who asked, or who decided
    #[arg(long, value_name = "NAME")]
    user: Option<UserName>,
    #[arg(long, value_name = "NAME")]
    tool: Option<ToolName>,
    /// In a message or a call's arguments
    #[arg(long)]
    text: Option<String>,
    #[arg(long, default_value_t = 100)]
    limit: usize,
}

impl From<Audit> for host_ops::audit::Query {
    fn from(Audit { since, until, user, tool, text, limit }: Audit) -> Self {
        Self { since, until, user, tool, text, incident: None, limit }
    }
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let local = || jiff::tz::TimeZone::system().to_timestamp(text.parse().ok()?).ok();
    let ago = || Span::try_from(text.to_owned()).ok().map(|span| Timestamp::now() - span.0);
    text.parse()
        .ok()
        .or_else(local)
        .or_else(ago)
        .ok_or_else(|| "give a time such as 2027-01-02, \"2027-01-02 15:00\" or 2h".to_owned())
}
