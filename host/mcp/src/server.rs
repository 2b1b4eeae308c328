use std::sync::Arc;

use host_core::{EventPath, Faults, Json, Observer, Progress, text};
use host_harness::{Reloading, Snapshot, Watch};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::approval::Approvals;
use crate::transport::Stdio;
use crate::wire;

/// Serves until the client leaves or `stop` is cancelled. `report` is told why any plugin is left out.
pub async fn serve_stdio(
    host: Reloading,
    stop: CancellationToken,
    report: impl Fn(&Faults),
) -> Result<(), String> {
    let host = Arc::new(host);
    let serving = async {
        let server = Server { host: Arc::clone(&host), approvals: Approvals::default() };
        let running = server
            .serve_with_ct(Stdio::new(), stop)
            .await
            .map_err(|error| text::with_causes(&error))?;
        running.waiting().await.map(drop).map_err(|error| error.to_string())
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
        _ = async { tokio::join!(reporting, host.poll()) } => Ok(()),
        served = serving => served,
    }
}

struct Server {
    host: Arc<Reloading>,
    approvals: Approvals,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("agent-host", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.host.current().await.toolbox.specs().map(|spec| wire::tool(spec)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut snapshot = self.host.current().await;
        let spec =
            snapshot.toolbox.specs().find(|spec| spec.name.as_str() == request.name).cloned();
        let spec = spec.ok_or_else(|| {
            ErrorData::invalid_params(
                format!("there is no tool `{}`", text::clip(&request.name, 80)),
                None,
            )
        })?;
        let parsed =
            || Json::from(serde_json::Value::from(request.arguments.take().unwrap_or_default()));
        let arguments = context.extensions.remove::<Json>().unwrap_or_else(parsed);

        let mut approved = None;
        while let Some(execution) = snapshot
            .unapproved(&spec.name, &arguments)
            .filter(|execution| approved.as_ref() != Some(execution))
        {
            match Box::pin(self.approvals.obtain(execution, &request, &context)).await {
                Ok(execution) => approved = Some(execution),
                Err(response) => return Ok(*response),
            }
            // The plugin or its grants may have changed while the person thought.
            snapshot = self.host.current().await;
        }

        let mut watch = Watch { cancel: context.ct.clone(), ..Watch::default() };
        let progress = context.meta.get_progress_token().map(|token| {
            let (latest, reports) = watch::channel(None);
            watch.observer = Arc::new(Relay(latest));
            (token, reports)
        });
        let calling =
            snapshot.harness.call_in(&snapshot.toolbox, &spec.name, &arguments, approved, watch);
        // The relay ends when the call drops its observer, so the last report goes out before the result.
        let relaying = async {
            let Some((token, mut reports)) = progress else { return };
            while reports.changed().await.is_ok() {
                let Some(Progress { done, total, message }) = reports.borrow_and_update().clone()
                else {
                    continue;
                };
                let mut notice = ProgressNotificationParam::new(token.clone(), done);
                (notice.total, notice.message) = (total, message);
                if context.peer.notify_progress(notice).await.is_err() {
                    break;
                }
                tokio::time::sleep(PROGRESS_INTERVAL).await;
            }
        };
        Ok(match tokio::join!(calling, relaying).0 {
            Ok(called) => wire::result(&spec, &called.outcome).into(),
            Err(error) => wire::failure(&text::with_causes(&error)).into(),
        })
    }

    /// Before protocol 2026-07-28, every client gets the notices.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut snapshots = self.host.subscribe();
        while list_changes(&mut snapshots).await
            && context.peer.notify_tool_list_changed().await.is_ok()
        {}
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    /// From then on, only those that ask.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut snapshots = self.host.subscribe();
        let notifying = async {
            while list_changes(&mut snapshots).await
                && context.sink().notify_tool_list_changed().await.is_ok()
            {}
        };
        tokio::select! {
            () = notifying => context.cancelled().await,
            () = context.cancelled() => {}
        }
        Ok(())
    }
}

/// Waits until the tools differ from what they are now. False if they never will.
async fn list_changes(snapshots: &mut watch::Receiver<Arc<Snapshot>>) -> bool {
    let before: Vec<_> = snapshots.borrow_and_update().toolbox.specs().cloned().collect();
    snapshots.wait_for(|snapshot| snapshot.toolbox.specs().ne(&before)).await.is_ok()
}

/// Reports that come faster replace each other.
const PROGRESS_INTERVAL: std::time::Duration = std::time::Duration::from_millis(10);

struct Relay(watch::Sender<Option<Progress>>);

impl Observer for Relay {
    fn progress(&self, _: &EventPath, progress: &Progress) {
        self.0.send_replace(Some(progress.clone()));
    }
}
