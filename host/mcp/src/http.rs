//! MCP over streamable HTTP, with no state between requests.

use std::sync::Arc;

use host_core::UserName;
use host_harness::Snapshot;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::server::{Server, Source};

/// Serves requests whose caller is known already.
#[derive(Clone)]
pub struct Http {
    /// The only one whose pages may call.
    pub origin: Arc<str>,
    /// A call counts among these while it runs.
    pub tasks: TaskTracker,
    /// Ends subscriptions.
    pub draining: CancellationToken,
    /// Ends calls.
    pub stopping: CancellationToken,
}

impl Http {
    pub async fn handle<Body>(
        &self,
        tools: Snapshot,
        user: UserName,
        request: http::Request<Body>,
    ) -> http::Response<
        impl http_body::Body<Data = bytes::Bytes, Error = std::convert::Infallible> + use<Body>,
    >
    where
        Body: http_body::Body + Send + 'static,
        Body::Error: std::fmt::Display,
    {
        let server = Server {
            source: Source::Request(tools.into(), self.clone()),
            user,
            ending: self.draining.clone(),
        };
        // A page that has rebound its name to this address has no token.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_allowed_origins([&*self.origin])
            .with_legacy_session_mode(false)
            .with_max_request_body_bytes(usize::MAX);
        StreamableHttpService::new(
            move || Ok(server.clone()),
            Arc::new(NeverSessionManager::default()),
            config,
        )
        .handle(request)
        .await
    }
}
