//! One attempt in the sandbox, and the calls that it makes to other plugins.

use std::sync::Arc;

use async_trait::async_trait;
use host_catalog::Tool;
use host_core::{
    Act, AuditRecord, Digest, Effect, ErrorKind, EventKind, EventPath, Json, KeyValue, Observer,
    Outcome, Recorder, Store, StoreError, ToolError, ToolName, UserName, text,
};
use host_sandbox::{Completion, Invocation, Nesting, Services, Verdict};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{admit, execution};

const AUDITED_CHARACTERS: usize = 200;

/// What a call needs from whoever makes it.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) store: Arc<dyn Store>,
    /// `None` for a `read` call outside a session.
    pub(crate) recorder: Option<Arc<Recorder>>,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) path: EventPath,
    pub(crate) user: UserName,
    pub(crate) idempotency_key: String,
    pub(crate) deadline: Instant,
    pub(crate) cancel: CancellationToken,
    pub(crate) nesting: Nesting,
}

/// Runs the tool, and checks its answer against its own schema. A `once` call that may have taken
/// effect without saying so comes back as interrupted.
pub(super) async fn attempt(tool: &Tool, arguments: &Json, terms: Terms) -> Completion {
    let inner_terms =
        Terms { cancel: terms.cancel.child_token(), nesting: Nesting::Inner, ..terms.clone() };
    let outer = Arc::new(Outer { tool: tool.clone(), terms: inner_terms, inner: Arc::default() });
    let _abandon_inner_calls = outer.terms.cancel.clone().drop_guard();
    let invocation = Invocation {
        tool: Arc::clone(&tool.export),
        arguments: arguments.clone(),
        idempotency_key: terms.idempotency_key,
        effect: tool.spec.effect,
        capabilities: Arc::clone(&tool.plugin.capabilities),
        limits: tool.plugin.limits,
        deadline: terms.deadline,
        cancel: terms.cancel,
        services: Some(outer.clone()),
        nesting: terms.nesting,
    };
    let mut completion = tool.plugin.program.call(invocation).await;
    terms.observer.printed(&terms.path, &completion.printed);
    // An inner call that the deadline cut off ends, and is journalled, before this one.
    outer.terms.cancel.cancel();
    let doubt = outer.inner.lock().await.doubt.take();

    completion.verdict = match (completion.verdict, doubt) {
        (Verdict::Answered(_), Some(doubt)) => Verdict::Interrupted(doubt),
        // Whatever the tool gave up waiting for may still have happened.
        (Verdict::Answered(Outcome::Error(error)), _)
            if error.kind == ErrorKind::Timeout && tool.spec.effect == Effect::Once =>
        {
            Verdict::Interrupted(error)
        }
        (Verdict::Answered(Outcome::Value(value)), _)
            if let Err(problem) = tool.spec.output_schema.check_json(&value) =>
        {
            let message =
                format!("the tool ran, but its answer does not fit its own schema: {problem}");
            Verdict::Answered(Outcome::error(ErrorKind::Failed, message))
        }
        (verdict, _) => verdict,
    };
    completion
}

/// A `read` call outside a session, which leaves only a short record.
pub(crate) async fn audited(tool: &Tool, arguments: &Json, terms: Terms) -> Outcome {
    let (store, user) = (Arc::clone(&terms.store), terms.user.clone());
    let outcome = attempt(tool, arguments, terms).await.verdict.into_outcome();
    let act = Act::Read {
        tool: tool.spec.name.clone(),
        pin: tool.plugin.pin,
        arguments: text::clip(arguments.as_str(), AUDITED_CHARACTERS).into_owned(),
        outcome: outcome.label().to_owned(),
    };
    store.audit(AuditRecord::now(user, act));
    outcome
}

/// A call under way, as its plugin's requests to the host find it.
struct Outer {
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

#[async_trait]
impl Services for Outer {
    fn user(&self) -> &UserName {
        &self.terms.user
    }

    fn key_value(&self) -> &dyn KeyValue {
        &*self.terms.store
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
        return Ok(audited(tool, arguments, terms).await);
    };
    let path = terms.path.clone();
    recorder.record(&path, EventKind::Intent(execution(tool, arguments))).await?;
    let Completion { verdict, requests, .. } = attempt(tool, arguments, terms).await;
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
