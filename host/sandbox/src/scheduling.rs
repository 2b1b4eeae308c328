//! Keeps a slow call from holding up anything else.
//!
//! A call starts on its caller's thread, where a short one costs least. When it has run for a few
//! milliseconds, or is about to touch files, it moves to a thread of its own, and its deadline is
//! then also kept from outside.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(4);

/// The ticker sleeps after this many ticks with no call, so a busy host never has to wake it.
const IDLE_TICKS: u32 = 250;

/// How long a call's own thread has to notice its deadline before it is given up as stuck.
const GRACE: Duration = Duration::from_millis(250);

/// Interrupts running guests at every tick.
pub(crate) struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going while it lives.
pub(crate) struct Ticking<'a>(&'a AtomicUsize);

impl Ticker {
    pub(crate) fn start(engine: &Engine) -> std::io::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let (engine, watched) = (engine.weak(), Arc::downgrade(&calls));
        let tick = move || {
            engine.upgrade()?.increment_epoch();
            Some(watched.upgrade()?.load(Ordering::SeqCst))
        };
        let thread =
            thread::Builder::new().name("epoch".into()).stack_size(128 << 10).spawn(move || {
                let mut idle = 0;
                while let Some(calls) = tick() {
                    idle = if calls == 0 { idle + 1 } else { 0 };
                    if idle == IDLE_TICKS {
                        idle = 0;
                        thread::park();
                    }
                    thread::sleep(TICK);
                }
            })?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    pub(crate) fn keep_going(&self) -> Ticking<'_> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        // No system call unless the thread is parked.
        self.thread.unpark();
        Ticking(&self.calls)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// A call's request for a thread of its own.
#[derive(Clone, Default)]
pub(crate) struct OwnThread(Arc<AtomicBool>);

impl OwnThread {
    /// The call moves when it next yields.
    pub(crate) fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns on the call's own thread, where it may block.
    pub(crate) async fn enter(&self) {
        if !self.0.swap(true, Ordering::Relaxed) {
            tokio::task::yield_now().await;
        }
    }

    /// Runs `call`, which ends itself at `deadline` unless it is stuck in the kernel: then `None`.
    pub(crate) async fn drive<T: Send + 'static>(
        &self,
        deadline: Instant,
        call: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let mut call = Box::pin(call);
        let finished_here = poll_fn(|context| match call.as_mut().poll(context) {
            Poll::Pending if self.0.load(Ordering::Relaxed) => Poll::Ready(None),
            progress => progress.map(Some),
        });
        if let Some(output) = finished_here.await {
            return Some(output);
        }
        let (mut sender, receiver) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            Handle::current().block_on(async {
                tokio::select! {
                    // A caller that has gone away has no use for the output.
                    output = call => drop(sender.send(output)),
                    () = sender.closed() => {}
                }
            });
        });
        timeout_at(deadline + GRACE, receiver).await.ok()?.ok()
    }
}
