//! The command line. Doc comments here are the help text.

pub(crate) mod improving;
pub(crate) mod operating;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use host_core::{PluginName, ReleaseName, SessionId, ToolName, UserName};
use host_net::Address;
use host_ops::audit::Incidents;

/// Runs AI agents whose tools are sandboxed WASI components.
#[derive(Parser)]
#[command(name = "host", version, after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) global: Global,
    #[command(subcommand)]
    pub(crate) command: Command,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 waiting for a person, 4 stopped at a limit, 130 cancelled";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The config [default: host.toml in this folder, else in the user's config directory]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a working set-up
    Init(Init),
    /// Check everything that a run depends on
    Doctor(Reach),
    /// List the tools
    Tools(Tools),
    /// Run one tool, with no model
    Call(Call),
    /// Run an agent or a graph; with no input at a terminal, chat with the agent
    Run(Run),
    /// Allow the call that a session waits on, and go on
    Approve(Waiting),
    /// Refuse the call that a session waits on, and go on
    Deny {
        #[command(flatten)]
        waiting: Waiting,
        /// What to tell the model
        #[arg(long)]
        reason: Option<String>,
    },
    /// Answer a graph's question, or say what became of a call whose outcome is unknown, and go on
    Answer {
        #[command(flatten)]
        waiting: Waiting,
        /// The answer; for a call, happened, not-happened or again
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Go on with a session after a crash, a failure or Ctrl-C
    Resume { id: SessionId },
    /// Give up a session that waits, or that was interrupted
    Cancel { id: SessionId },
    /// Bring the indexes of documents up to date, or search them
    Index(Index),
    /// List or delete what agents remember of a user
    Memory(Memory),
    /// List sessions, newest first
    Sessions {
        /// How many to list
        #[arg(long, default_value_t = 50)]
        limit: u32,
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        user: Option<UserName>,
        /// Only those that are queued, running, waiting, done, partial, failed or cancelled
        #[arg(long, conflicts_with = "incidents", value_parser = |text: &str| serde_json::from_value::<host_core::Status>(text.to_lowercase().into()))]
        status: Option<host_core::Status>,
        /// List their incidents instead
        #[arg(long, value_name = "KIND", num_args = 0..=1, default_missing_value = "any", value_parser = PossibleValuesParser::new(Incidents::names()).try_map(Incidents::try_from))]
        incidents: Option<Incidents>,
        /// Only incidents that hold this text
        #[arg(long, requires = "incidents")]
        text: Option<String>,
    },
    /// Show a session's timeline
    Trace {
        id: SessionId,
        /// Print what the model was sent at this path, such as step:3
        #[arg(long, value_name = "PATH")]
        request: Option<String>,
    },
    /// Run recorded sessions again, with no model and no effect, and show where they now depart
    Replay(improving::Replay),
    /// Score an agent or a graph on a file of cases
    Eval(improving::Eval),
    /// Print cases drawn from recorded sessions, with secrets and personal details replaced
    Cases {
        #[command(flatten)]
        sessions: improving::Sessions,
        /// A name or other text to replace as well
        #[arg(long, value_name = "TEXT")]
        replace: Vec<String>,
    },
    /// Fix the set-up as a release, put it before users, and take it back
    #[command(subcommand)]
    Release(improving::Release),
    /// Serve agents over HTTP, with a console
    Serve {
        /// [default: the config's, else 127.0.0.1:8700]
        #[arg(long, value_name = "ADDR")]
        listen: Option<std::net::SocketAddr>,
    },
    /// Manage the tokens of `serve`
    #[command(subcommand)]
    Token(operating::Token),
    /// Stop a tool, an agent or everything, at once
    #[command(subcommand)]
    Brake(operating::Brake),
    /// Find who asked, who approved and what ran
    Audit(operating::Audit),
    /// Copy the store, while it is in use, to a new file
    Backup { file: PathBuf },
    /// Manage the store
    #[command(subcommand)]
    Store(operating::Store),
    /// Show failures, retries and cost by node and by model
    Stats {
        /// How many of the latest sessions to read
        #[arg(long, default_value_t = host_ops::stats::SESSIONS)]
        limit: u32,
    },
    /// Check, draw and test graphs
    #[command(subcommand)]
    Graph(Graph),
    /// Serve the tools to an MCP client, on standard input and output
    Mcp(Tools),
    /// Write and manage plugins
    #[command(subcommand)]
    Plugin(Plugin),
    /// Carry a set-up across an air gap
    #[command(subcommand)]
    Bundle(Bundle),
    /// Write shell completions, man pages or schemas for editors into a folder
    Generate { what: Generated, folder: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Generated {
    Completions,
    Man,
    /// JSON Schemas of the TOML files
    Schemas,
}

#[derive(Args)]
pub(crate) struct Init {
    /// Where to write it [default: the user's config directory]
    pub(crate) dir: Option<PathBuf>,
    /// An OpenAI-compatible server, such as http://127.0.0.1:11434/v1 for Ollama
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<Address>,
    /// The model to use, where the server has several
    #[arg(long, requires = "base_url")]
    pub(crate) model: Option<String>,
    /// The environment variable that holds the server's key
    #[arg(long, requires = "base_url", value_name = "NAME")]
    pub(crate) api_key_env: Option<String>,
    /// The certificate authority that signed the server's certificate
    #[arg(long, requires = "base_url", value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Mount {
    /// Give the built-in plugins this folder as /workspace, read-only
    #[arg(long, value_name = "PATH")]
    pub(crate) dir: Option<PathBuf>,
    /// Let them change it
    #[arg(long, requires = "dir")]
    pub(crate) write: bool,
}

#[derive(Args)]
pub(crate) struct Tools {
    /// Only this agent's tools
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    #[command(flatten)]
    pub(crate) mount: Mount,
}

#[derive(Args)]
pub(crate) struct Call {
    pub(crate) tool: ToolName,
    /// One JSON object, or - to read it from standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    pub(crate) arguments: String,
    /// Build the plugin in this folder and call that, under the grants in its dev.toml
    #[arg(long, value_name = "DIR")]
    pub(crate) plugin: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) mount: Mount,
}

#[derive(Args)]
pub(crate) struct Run {
    /// The message, or - for standard input, which is an agent's default
    pub(crate) input: Option<String>,
    /// An agent from the config [default: default]
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// A graph's file, or its name in the config
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    pub(crate) graph: Option<PathBuf>,
    /// Continue this session, or name a new one
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<SessionId>,
    /// A release, or `draft` for the files as they are [default: the live one, if any]
    #[arg(long, value_name = "NAME")]
    pub(crate) release: Option<ReleaseName>,
    #[command(flatten)]
    pub(crate) mount: Mount,
}

#[derive(Args)]
pub(crate) struct Index {
    /// An index from the config [default: all]
    pub(crate) name: Option<String>,
    /// Show what an agent would find
    #[arg(long, value_name = "QUERY")]
    pub(crate) search: Option<String>,
}

#[derive(Args)]
pub(crate) struct Memory {
    /// [default: this account]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) user: Option<UserName>,
    #[command(subcommand)]
    pub(crate) action: Option<MemoryAction>,
}

#[derive(Subcommand)]
pub(crate) enum MemoryAction {
    /// List the facts
    List,
    /// Delete facts
    Delete {
        #[arg(value_name = "KEY", required_unless_present = "all")]
        keys: Vec<String>,
        /// Every one
        #[arg(long, conflicts_with = "keys")]
        all: bool,
    },
}

#[derive(Args)]
pub(crate) struct Waiting {
    /// The session
    pub(crate) id: SessionId,
    /// Which question, where several are open
    #[arg(long, value_name = "NUMBER")]
    pub(crate) wait: Option<u64>,
}

#[derive(Subcommand)]
pub(crate) enum Graph {
    /// Find a graph's faults, with no model and no call
    Check { file: PathBuf },
    /// Print a graph as a Mermaid flowchart
    Show {
        file: PathBuf,
        /// Mark the path that this session took
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
    },
    /// Run a graph's tests, on the results that they give
    Test { file: PathBuf },
}

#[derive(Subcommand)]
pub(crate) enum Plugin {
    /// Write a new plugin, with a working tool and its tests
    New {
        /// Its name, which is also its folder's
        name: PathBuf,
        #[arg(long, default_value = "rust", ignore_case = true)]
        lang: Lang,
    },
    /// Build a plugin, and fill in its manifest
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Build a plugin, run its cases in the sandbox, and check it against the contract
    Test {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Show what plugins can reach, and pin them; alone, trust this folder's host.toml
    Trust(Trust),
    /// Install or upgrade a plugin, and trust it
    Add {
        /// A package file, a plugin's folder or manifest, or a bare .wasm to draft a manifest for
        source: PathBuf,
        /// The component's WIT, whose doc comments become its tools' descriptions
        #[arg(long, value_name = "DIR")]
        wit: Option<PathBuf>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Go back to the version that the last `add` or `remove` replaced
    Undo {
        name: PluginName,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the plugins
    List,
    /// Take a plugin out, and its pin with it
    Remove { name: PluginName },
    /// Stop trusting an earlier version, which releases could still run
    Revoke { name: PluginName, version: String },
    /// Make a signing key: NAME.key and NAME.pub
    Keygen {
        #[arg(default_value = "signing")]
        name: PathBuf,
    },
    /// Put a plugin into one package file
    Pack {
        /// Its folder or its manifest
        #[arg(default_value = ".")]
        source: PathBuf,
        /// [default: NAME-VERSION.tar]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Sign a package file
    Sign {
        package: PathBuf,
        /// The secret key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Lang {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

#[derive(Subcommand)]
pub(crate) enum Bundle {
    /// Write the config, its plugins and its files into one signed file
    Create {
        file: PathBuf,
        /// A release to carry [default: the live one, and any canary]
        #[arg(long, value_name = "NAME")]
        release: Vec<ReleaseName>,
        /// The secret key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Check a bundle and its signature, and list what it needs
    Verify(SignedBundle),
    /// Install a bundle, all of it or none, and run doctor
    Install {
        #[command(flatten)]
        signed: SignedBundle,
        /// The set-up's folder [default: that of the config in use, else the user's config directory]
        dir: Option<PathBuf>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        reach: Reach,
    },
}

#[derive(Args)]
pub(crate) struct SignedBundle {
    pub(crate) file: PathBuf,
    /// The public key or its file [default: the config's signers with `bundles = true`]
    #[arg(long)]
    pub(crate) key: Option<String>,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Reach {
    /// Contact no model, server or database
    #[arg(long)]
    pub(crate) offline: bool,
}

#[derive(Args)]
pub(crate) struct Trust {
    #[arg(value_name = "NAME")]
    pub(crate) names: Vec<PluginName>,
    /// Every plugin in the plugin directory
    #[arg(long, conflicts_with = "names")]
    pub(crate) all: bool,
    #[command(flatten)]
    pub(crate) consent: Consent,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Consent {
    /// Do not ask
    #[arg(long, short)]
    pub(crate) yes: bool,
}
