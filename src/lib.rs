//! An agent harness whose tools are sandboxed WASI components.
//!
//! ```no_run
//! use agent_host::{Config, Harness, Run, UserDirs, Watch};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let harness = Harness::new(Config::find(None, UserDirs::find()?)?.accept()?);
//! let run = Run { input: "Which errors are in the logs?".into(), ..Run::default() };
//! let report = harness.run(run, Watch::default()).await?;
//! println!("{}", report.answer.unwrap_or(report.reason));
//! harness.close().await?;
//! # Ok(())
//! # }
//! ```

pub use host_core as core;
pub use host_harness::*;
