//! Gives parallel work its answers in the order in which they once came. That order decides which
//! items of a map begin before one fails, and which branch meets a shared limit.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::sync::oneshot;

type Waiting = BTreeMap<u64, Vec<oneshot::Sender<()>>>;

#[derive(Default)]
pub(super) struct Turns(Mutex<Waiting>);

impl Turns {
    pub(super) async fn wait(&self, turn: u64) {
        let (call, called) = oneshot::channel();
        self.waiting().entry(turn).or_default().push(call);
        // Its turn has come when the sender is dropped.
        drop(called.await);
    }

    /// Whenever `work` can go no further, it is the turn of the earliest that waits.
    pub(super) async fn run(&self, work: impl Future<Output = ()>, is_over: impl Fn() -> bool) {
        let mut work = pin!(tokio::task::unconstrained(work));
        poll_fn(|outer| {
            let alarm = Arc::new(Alarm { has_rung: false.into(), outer: outer.waker().clone() });
            let waker = Waker::from(Arc::clone(&alarm));
            while work.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() && !is_over() {
                if !alarm.has_rung.swap(false, Ordering::SeqCst)
                    && self.waiting().pop_first().is_none()
                {
                    return Poll::Pending;
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Alarm {
    has_rung: AtomicBool,
    outer: Waker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.outer.wake_by_ref();
    }
}
