//! What a call under way asks of the host, such as a call to another plugin's tool.

use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Digest, Effect, ErrorKind, EventKind, Json, KeyValue, Outcome, StoreError, ToolError, ToolName,
    UserName, text,
};
use host_sandbox::{Completion, Nesting, Services, Verdict};
use tokio::sync::Mutex;
use tokio_util::sync::DropGuard;

use super::admit;
use super::attempt::{Terms, audited, only_attempt};

/// A call under way, as its plugin's requests to the host find it.
pub(super) struct Outer {
    tool: Tool,
    /// For its inner calls.
    terms: Terms,
    /// Held for the whole of an inner call, so they run one at a time.
    inner: Arc<Mutex<InnerCalls>>,
}

#[derive(Default)]
struct InnerCalls {
    count: usize,
    /// Why the outcome of one is unknown. Only a person settles that, whatever the caller made of it.
    doubt: Option<ToolError>,
}

impl Outer {
    pub(super) fn new(tool: &Tool, terms: &Terms) -> Self {
        let terms =
            Terms { cancel: terms.cancel.child_token(), nesting: Nesting::Inner, ..terms.clone() };
        Self { tool: tool.clone(), terms, inner: Arc::default() }
    }

    /// Ends any inner call when it is dropped.
    pub(super) fn leash(&self) -> DropGuard {
        self.terms.cancel.clone().drop_guard()
    }

    /// Waits until no inner call runs, and says why the outcome of one is unknown, if it is.
    pub(super) async fn doubt(&self) -> Option<ToolError> {
        self.inner.lock().await.doubt.take()
    }
}

#[async_trait]
impl Services for Outer {
    fn user(&self) -> &UserName {
        &self.terms.user
    }

    fn key_value(&self) -> &dyn KeyValue {
        &*self.terms.store
    }

    fn stand_in(&self) -> Option<Arc<dyn host_core::StandIn>> {
        self.terms.rules.stand_in.clone()
    }

    fn progress(&self, progress: host_core::Progress) {
        self.terms.observer.progress(&self.terms.path, &progress);
    }

    fn overreached(&self, refusal: &str) {
        self.terms.observer.overreached(&self.terms.path, refusal);
    }

    /// The outer call's approval covers this one. It never waits, and is never retried alone.
    async fn call(&self, name: ToolName, arguments: Json) -> Outcome {
        let tool = match admit(&self.tool.plugin.callees, &name, &arguments, self.tool.spec.effect)
        {
            Ok(tool) => tool.clone(),
            Err(error) if error.kind == ErrorKind::Denied => {
                let plugin = &self.tool.plugin.name;
                let refusal = format!("plugin `{plugin}` may not call `{name}`: {}", error.message);
                if self.tool.spec.effect == Effect::Read {
                    self.overreached(&refusal);
                }
                return Outcome::error(error.kind, refusal);
            }
            Err(error) => return Outcome::Error(error),
        };
        let (guarded, outer) = (&self.terms.rules.second_person, &self.tool.spec.name);
        if guarded.contains(&name) && !guarded.contains(outer) {
            let refusal = format!(
                "`{name}` needs a second person, so `{outer}` may call it only if it is under `second_person` too"
            );
            return Outcome::error(ErrorKind::Denied, refusal);
        }
        let mut inner = Arc::clone(&self.inner).lock_owned().await;
        let mut terms = Terms { path: self.terms.path.call(inner.count), ..self.terms.clone() };
        terms.idempotency_key =
            Digest::of(format!("{}\n{}\n{name}\n{arguments}", terms.idempotency_key, inner.count))
                .key();
        inner.count += 1;
        // A task of its own, so that the caller's deadline cannot drop it between two records.
        let called =
            tokio::spawn(async move { call_inner(&tool, &arguments, terms, &mut inner).await })
                .await;
        match called {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Outcome::error(ErrorKind::Unavailable, text::with_causes(&error)),
            Err(crash) => Outcome::error(ErrorKind::Failed, crash.to_string()),
        }
    }
}

async fn call_inner(
    tool: &Tool,
    arguments: &Json,
    terms: Terms,
    inner: &mut InnerCalls,
) -> Result<Outcome, StoreError> {
    let Some(recorder) = terms.recorder.clone() else {
        return audited(tool, arguments, terms).await;
    };
    let path = terms.path.clone();
    let Completion { verdict, requests, .. } = only_attempt(tool, arguments, terms).await?;
    if let (Verdict::Interrupted(cause), Effect::Once) = (&verdict, tool.spec.effect) {
        inner.doubt = Some(ToolError::new(
            cause.kind,
            format!("its call to `{}`: {}", tool.spec.name, cause.message),
        ));
    }
    let outcome = verdict.into_outcome();
    recorder.record(&path, EventKind::Finished { outcome: outcome.clone(), requests }).await?;
    Ok(outcome)
}
