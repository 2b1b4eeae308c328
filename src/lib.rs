//! An agent harness whose tools are sandboxed WASI components.
//!
//! A [`Harness`] is one set-up. It takes the same config as the `host` binary, and may add tools of the program's own.
//!
//! ```
//! use agent_host::core::{Effect, Source, ToolError};
//! use agent_host::{Config, Harness, NativeTool, Run, UserDirs, Watch};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Find {
//!     /// The customer's name.
//!     name: String,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (folder, user_dirs) = (folder.path(), UserDirs { cache: folder.path().join("cache"), ..UserDirs::find()? });
//! let find = NativeTool::new("crm_find", "Finds a customer.", Effect::Read, async |Find { name }, _| {
//!     Ok::<_, ToolError>(format!("{name} owes 40"))
//! })?;
//! // `Config::find` reads host.toml, as the binary does.
//! let config = Config::from_source(Source::new(folder.join("host.toml"), "state_dir = 'state'"), user_dirs)?;
//! let harness = Harness::new(config).with_tool(find);
//!
//! // With no graph, an agent runs, and its model may call the tool.
//! let graph = folder.join("graph.toml");
//! std::fs::write(&graph, "start = 'a'\nnodes.a = { tool = 'crm_find', arguments.name = '${input}', answer = '${result}' }")?;
//! let report = harness.run(Run { input: "Ann".into(), graph: Some(graph), ..Run::default() }, Watch::default()).await?;
//!
//! assert_eq!(report.answer.as_deref(), Some("Ann owes 40"));
//! harness.close().await?;
//! # Ok(())
//! # }
//! ```

pub use host_core as core;
pub use host_harness::*;
