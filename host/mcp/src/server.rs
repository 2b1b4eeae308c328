//! Answers MCP's requests, on either transport.

use std::sync::Arc;

use host_core::{EventPath, Json, Observer, Progress, UserName, text};
use host_harness::{Origin, Reloading, Snapshot, Watch};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::approval::{Approvals, Asked};
use crate::{Http, wire};

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) source: Source,
    pub(crate) user: UserName,
    /// Ends subscriptions.
    pub(crate) ending: CancellationToken,
}

#[derive(Clone)]
pub(crate) enum Source {
    Stdio(Arc<Reloading>),
    /// The tools as they are for one HTTP request.
    Request(Arc<Snapshot>, Http),
}

impl Source {
    async fn current(&self) -> Arc<Snapshot> {
        match self {
            Self::Stdio(host) => host.current().await,
            Self::Request(snapshot, _) => Arc::clone(snapshot),
        }
    }

    fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        match self {
            Self::Stdio(host) => host.subscribe(),
            Self::Request(snapshot, _) => watch::channel(Arc::clone(snapshot)).1,
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = match (&self.source, ServerCapabilities::builder().enable_tools()) {
            (Source::Stdio(_), capabilities) => capabilities.enable_tool_list_changed().build(),
            (Source::Request(..), capabilities) => capabilities.build(),
        };
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("agent-host", env!("CARGO_PKG_VERSION")))
    }

    /// By this, rmcp checks the headers that repeat a call's arguments.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let Source::Request(snapshot, _) = &self.source else { return None };
        snapshot
            .toolbox
            .specs()
            .find(|spec| spec.name.as_str() == name)
            .map(|spec| wire::tool(spec))
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("the list has one page, and no cursor", None));
        }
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

        let mut origin = Origin::of(self.user.clone());
        while let Some(execution) = snapshot
            .unapproved(&spec.name, &arguments)
            .filter(|execution| origin.approved.as_ref() != Some(execution))
        {
            if snapshot.needs_second_person(&spec.name) {
                return Ok(wire::failure(&"denied: this call needs a second person's approval, so it must be made in a session").into());
            }
            let store = snapshot
                .harness
                .store()
                .await
                .map_err(|error| ErrorData::internal_error(text::with_causes(&error), None))?;
            let approvals = Approvals { store: &**store, user: &self.user };
            match Box::pin(approvals.obtain(&execution, &request, &context)).await? {
                Asked::Approved { under } => {
                    (origin.approved, origin.session) = (Some(execution), under)
                }
                Asked::Respond(response) => return Ok(*response),
            }
            // The plugin or its grants may have changed while the person thought.
            snapshot = self.source.current().await;
        }

        let (cancel, _counted) = match &self.source {
            Source::Stdio(_) => (context.ct.clone(), None),
            Source::Request(_, http) => {
                let cancel = http.stopping.child_token();
                // To the earlier protocols, a connection that drops cancels nothing.
                if wire::is_stateless(&context) {
                    let (hung_up, cancel) = (context.ct.clone(), cancel.clone());
                    tokio::spawn(async move {
                        cancel.run_until_cancelled(hung_up.cancelled()).await;
                        cancel.cancel();
                    });
                }
                (cancel.clone(), Some((http.tasks.token(), cancel.drop_guard())))
            }
        };
        let mut watch = Watch { cancel, ..Watch::default() };
        let progress = context.meta.get_progress_token().map(|token| {
            let (latest, reports) = watch::channel(None);
            watch.observer = Arc::new(Relay(latest));
            (token, reports)
        });
        let calling =
            snapshot.harness.call_in(&snapshot.toolbox, &spec.name, &arguments, origin, watch);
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
        let listening = async {
            tokio::select! {
                () = notifying => context.cancelled().await,
                () = context.cancelled() => {}
            }
        };
        self.ending.run_until_cancelled(listening).await;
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
        // In MCP, progress only ever grows.
        if self.0.borrow().as_ref().is_none_or(|last| progress.done > last.done) {
            self.0.send_replace(Some(progress.clone()));
        }
    }
}
