//! A linked component, ready to be instantiated for each call.

use std::sync::Arc;

use host_core::{ErrorKind, Span, ToolError};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};
use wasmtime::component::InstancePre;

use crate::exports::Exports;
use crate::instance::State;
use crate::scheduling::OwnThread;
use crate::{Completion, Description, Invocation, Limits, LoadError, Nesting, Sandbox, Verdict};

#[derive(Clone)]
pub struct Program(Arc<Linked>);

struct Linked {
    sandbox: Sandbox,
    component: InstancePre<State>,
    exports: Exports,
}

impl Program {
    pub(crate) fn new(sandbox: Sandbox, component: InstancePre<State>) -> Result<Self, LoadError> {
        let exports = Exports::find(&component)?;
        Ok(Self(Arc::new(Linked { sandbox, component, exports })))
    }

    /// The component's tools. Any code that this runs has no grants.
    pub async fn describe(&self, limits: Limits) -> Result<Description, LoadError> {
        let Linked { sandbox, component, exports } = &*self.0;
        let _permit = sandbox.0.permits.acquire().await;
        let _ticking = sandbox.0.ticker.keep_going();
        let invocation = Invocation::ungranted(limits);
        let mut store = State::store(&sandbox.0.engine, &invocation, OwnThread::default());
        let described =
            timeout_at(invocation.deadline, exports.describe(component, &mut store)).await;
        match described {
            Ok(Ok(description)) => Ok(description),
            Ok(Err(error)) => Err(LoadError::Describe(store.data().explain(&error))),
            Err(_) => Err(LoadError::Describe(too_slow(limits.timeout).message)),
        }
    }

    /// Runs one tool in a fresh instance.
    pub async fn call(&self, invocation: Invocation) -> Completion {
        let Some(permit) = self.wait_for_turn(&invocation).await else {
            let busy = ToolError::new(ErrorKind::Unavailable, "every instance stayed in use");
            return Verdict::NotBegun(busy).into();
        };
        let timeout = invocation.limits.timeout;
        let own_deadline = Instant::now() + timeout.0;
        let deadline = invocation.deadline.min(own_deadline);
        let late = move || match deadline < own_deadline {
            true => ToolError::new(
                ErrorKind::Timeout,
                "the step's or the run's time was up before it answered",
            ),
            false => too_slow(timeout),
        };
        let linked = Arc::clone(&self.0);
        let thread = OwnThread::default();
        let mut store = State::store(&linked.sandbox.0.engine, &invocation, thread.clone());
        let call = async move {
            let _ticking = linked.sandbox.0.ticker.keep_going();
            let answering = linked.exports.call(&linked.component, &mut store, &invocation);
            let answer =
                invocation.cancel.run_until_cancelled(timeout_at(deadline, answering)).await;
            let state = store.into_data();
            // Only now that the instance is gone does the pool have room for another.
            drop(permit);
            let verdict = match answer {
                Some(Ok(Ok(outcome))) => Verdict::Answered(outcome),
                Some(Ok(Err(error))) => {
                    Verdict::Interrupted(ToolError::new(ErrorKind::Failed, state.explain(&error)))
                }
                Some(Err(_)) => Verdict::Interrupted(late()),
                None => Verdict::Interrupted(ToolError::new(ErrorKind::Failed, "it was cancelled")),
            };
            state.complete(verdict)
        };
        thread.drive(deadline, call).await.unwrap_or_else(|| Verdict::Interrupted(late()).into())
    }

    async fn wait_for_turn(&self, invocation: &Invocation) -> Option<OwnedSemaphorePermit> {
        let permits = Arc::clone(&self.0.sandbox.0.permits);
        if invocation.nesting == Nesting::Inner {
            return permits.try_acquire_many_owned(0).ok();
        }
        let turn = permits.acquire_owned();
        invocation
            .cancel
            .run_until_cancelled(timeout_at(invocation.deadline, turn))
            .await?
            .ok()?
            .ok()
    }
}

fn too_slow(timeout: Span) -> ToolError {
    ToolError::new(ErrorKind::Timeout, format!("it did not answer within {timeout}"))
}
