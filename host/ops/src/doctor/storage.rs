//! The store, the cache of compiled code, and the room that is left for them.

use std::path::Path;

use host_core::{Fault, Finding, SessionId, Size, StoreError, text};
use host_harness::Harness;

use super::Findings;

/// With less, a long session may not fit.
const LEAST_ROOM: Size = Size::mebibytes(64);
const AMPLE_ROOM: Size = Size::mebibytes(1024);

/// Returns a line for each check that passed.
pub(super) async fn examine(harness: &Harness, findings: &mut Findings) -> Vec<String> {
    let config = harness.config();
    if let Ok(sandbox) = harness.sandbox().await {
        findings.faults.keep(sandbox.check_cache());
    }
    let usable = async {
        let store = harness.store().await?;
        // Claiming a session and giving it up again writes, and leaves nothing behind.
        drop(store.claim(&SessionId::random()).await?);
        store.flush().await?;
        match store.cluster() {
            Some(cluster) => cluster.describe().await,
            None => Ok(("the store can be written".to_owned(), true)),
        }
    };
    let store = match (config.store_server(), usable.await) {
        (Err(fault), _) => Finding::Fault(fault),
        (_, Ok((store, is_durable))) => {
            let loose = || {
                Fault::new(
                    "the database runs with `fsync` off, so a power cut can undo the record of an effect",
                    "turn it on in postgresql.conf",
                )
            };
            findings.notes.0.extend((!is_durable).then(loose));
            Finding::Passed(store)
        }
        (_, Err(error @ StoreError::TooNew { .. })) => Finding::Fault(Fault::new(
            error.to_string(),
            "run the same version as whatever else uses the store",
        )),
        (_, Err(error)) => {
            let why = text::with_causes(&error);
            let fix = match config.is_shared() {
                true if why.contains("permission denied") => {
                    "let this role create the schema agent_host, or make it for the role"
                }
                true if why.contains("encoding") => "create the database with ENCODING 'UTF8'",
                true => host_net::postgres::advice(&why),
                false => "make `state_dir` a folder that this user can write, on a disk with room",
            };
            Finding::Fault(Fault::new(why, fix))
        }
    };
    let room = config.state_dir().is_dir().then(|| room(&config.state_dir()));
    let place = || {
        config
            .path()
            .map(|_| config.source.place(&[if config.is_shared() { "store" } else { "state_dir" }]))
    };
    [Some(store), room]
        .into_iter()
        .flatten()
        .filter_map(|finding| findings.take(finding, place))
        .collect()
}

fn room(folder: &Path) -> Finding {
    let fix = "free some room, or move `state_dir` to another disk";
    match free_bytes(folder).map(|bytes| Size(bytes.try_into().unwrap_or(usize::MAX))) {
        Ok(free) if free >= AMPLE_ROOM => Finding::Passed(format!("{free} free")),
        Ok(free) => {
            let fault = Fault::new(format!("the state's disk has only {free} free"), fix);
            if free < LEAST_ROOM { Finding::Fault(fault) } else { Finding::Note(fault) }
        }
        Err(error) if error.kind() == std::io::ErrorKind::Unsupported => {
            Finding::Skipped("free room is not measured on this system".to_owned())
        }
        Err(error) => Finding::Fault(Fault::new(
            format!("cannot tell how much of the state's disk is free: {error}"),
            fix,
        )),
    }
}

#[cfg(unix)]
fn free_bytes(folder: &Path) -> std::io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> std::io::Result<u64> {
    Err(std::io::ErrorKind::Unsupported.into())
}
