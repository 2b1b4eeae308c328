use std::sync::Arc;

use host_core::{EventPath, Faults, Json, Observer, Progress, UserName, text};
use host_harness::{Origin, Reloading, Snapshot, Watch};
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
    let (user, host) = (host.current().await.harness.user().clone(), Arc::new(host));
    let serving = async {
        let server =
            Server { source: Source::Stdio(Arc::clone(&host)), user, approvals: Arc::default() };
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

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) source: Source,
    pub(crate) user: UserName,
    pub(crate) approvals: Arc<Approvals>,
}

#[derive(Clone)]
pub(crate) enum Source {
    Stdio(Arc<Reloading>),
    /// The tools as they are for one HTTP request.
    Request(Arc<Snapshot>),
}

impl Source {
    async fn current(&self) -> Arc<Snapshot> {
        match self {
            Self::Stdio(host) => host.current().await,
            Self::Request(snapshot) => Arc::clone(snapshot),
        }
    }

    fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        match self {
            Self::Stdio(host) => host.subscribe(),
            Self::Request(snapshot) => watch::channel(Arc::clone(snapshot)).1,
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = match (&self.source, ServerCapabilities::builder().enable_tools()) {
            (Source::Stdio(_), capabilities) => capabilities.enable_tool_list_changed().build(),
            (Source::Request(_), capabilities) => capabilities.build(),
        };
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("agent-host", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.source.current().await.toolbox.specs().map(|spec| wire::tool(spec)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut snapshot = self.source.current().await;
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
            if snapshot.needs_second_person(&spec.name) {
                return Ok(wire::failure(&"denied: this call needs a second person's approval, so it must be made in a session").into());
            }
            match Box::pin(self.approvals.obtain(execution, &request, &context)).await {
                Ok(execution) => approved = Some(execution),
                Err(response) => return Ok(*response),
            }
            // The plugin or its grants may have changed while the person thought.
            snapshot = self.source.current().await;
        }

        let mut watch = Watch { cancel: context.ct.clone(), ..Watch::default() };
        let progress = context.meta.get_progress_token().map(|token| {
            let (latest, reports) = watch::channel(None);
            watch.observer = Arc::new(Relay(latest));
            (token, reports)
        });
        let calling = snapshot.harness.call_in(
            &snapshot.toolbox,
            &spec.name,
            &arguments,
            Origin { approved, ..Origin::of(self.user.clone()) },
            watch,
        );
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
            Ok(called) => wire::result(
                &spec,
                &called.outcome,
                matches!(self.source, Source::Stdio(_)).then_some(crate::literal::block),
            )
            .into(),
            Err(error) => wire::failure(&text::with_causes(&error)).into(),
        })
    }

    /// Before protocol 2026-07-28, every client gets the notices.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut snapshots = self.source.subscribe();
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
        let mut snapshots = self.source.subscribe();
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
