//! MCP on the standard streams, for one client.

use std::sync::Arc;
use std::time::Duration;

use host_core::{Faults, text};
use host_harness::Reloading;
use rmcp::ServiceExt;
use tokio_util::sync::CancellationToken;

use crate::server::{Server, Source};
use crate::transport::Stdio;

/// For calls under way when the input ends. A second later, rmcp would drop them with no record.
const LAST_CALLS: Duration = Duration::from_secs(4);

/// Serves until the client leaves or `stop` is cancelled. `report` is told why any plugin is left out.
pub async fn serve_stdio(
    host: Reloading,
    stop: CancellationToken,
    report: impl Fn(&Faults),
) -> Result<(), String> {
    let (user, host) = (host.current().await.harness.user().clone(), Arc::new(host));
    let (left, stop) = (CancellationToken::new(), stop.child_token());
    let serving = async {
        let server =
            Server { source: Source::Stdio(Arc::clone(&host)), user, ending: left.clone() };
        match server.serve_with_ct(Stdio::new(left.clone()), stop.clone()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(_) if left.is_cancelled() => Ok(()),
            Err(error) => Err(text::with_causes(&error)),
        }
    };
    let giving_up = async {
        left.cancelled().await;
        tokio::time::sleep(LAST_CALLS).await;
        stop.cancel();
    };
    let reporting = async {
        let (mut snapshots, mut reported) = (host.subscribe(), Faults::default());
        loop {
            let warnings = snapshots.borrow_and_update().toolbox.warnings.clone();
            report(&Faults(
                warnings.0.iter().filter(|fault| !reported.0.contains(fault)).cloned().collect(),
            ));
            reported = warnings;
            if snapshots.changed().await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        _ = async { tokio::join!(reporting, giving_up, host.poll()) } => Ok(()),
        served = serving => served,
    }
}
