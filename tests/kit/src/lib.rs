//! What the end-to-end tests and the benchmarks share: a scratch set-up around the real binary,
//! real components, and a mock model that is spoken to over real HTTP.
#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod dialect;
mod effects;
mod manual;
mod mcp;
mod model;
mod postgres;
mod process;
mod replays;
mod served;
mod server;
mod site;
mod soak;
mod tls;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use dialect::{Api, End, Part};
pub use effects::Effects;
pub use manual::code_blocks;
pub use mcp::McpClient;
pub use model::{MockModel, Reply};
pub use postgres::Postgres;
pub use process::{Output, Running, Terminal};
pub use served::{Answered, Client, Served};
pub use server::Server;
pub use site::Site;
pub use soak::{Soaked, soak};
pub use tls::{Authority, Clients};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

pub fn target_dir() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A program that `scripts/install-test-tools` has put in its Python environment.
pub fn tool_path(name: &str) -> PathBuf {
    target_dir().join("python/bin").join(name)
}

/// A first-party or fixture plugin, built from today's sources.
pub fn component(name: &str) -> Vec<u8> {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let built = Command::new(repository().join("scripts/build-plugins")).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        target_dir().join("wasm32-wasip2/plugin")
    });
    std::fs::read(BUILT.join(format!("{name}.wasm"))).unwrap()
}

/// Waits for something that another process is going to do.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !has_happened() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
