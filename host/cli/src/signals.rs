//! Ctrl-C, and its like from a service manager.

use std::io;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use tokio_util::sync::CancellationToken;

use crate::exit::Exit;

/// What the next signal cancels. With nothing to cancel, it ends the process.
static CURRENT: Mutex<Option<CancellationToken>> = Mutex::new(None);

/// While it lives, the first signal cancels its token, and the second ends the process.
pub(crate) struct Interrupt {
    pub(crate) token: CancellationToken,
}

impl Interrupt {
    pub(crate) fn listen() -> Self {
        // A handler cannot be taken back, so it must be served for good, also while a prompt holds the main thread.
        static LISTENER: Once = Once::new();
        let token = CancellationToken::new();
        *current() = Some(token.clone());
        LISTENER.call_once(|| drop(std::thread::spawn(serve_signals)));
        Self { token }
    }

    /// Does something that cannot be cancelled, during which a signal ends the process.
    pub(crate) fn suspended<T>(&self, work: impl FnOnce() -> T) -> T {
        let held = current().take();
        let done = work();
        *current() = held;
        done
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        current().take();
    }
}

fn current() -> MutexGuard<'static, Option<CancellationToken>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve_signals() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    loop {
        runtime.block_on(signal())?;
        match current().take() {
            Some(token) => token.cancel(),
            None => std::process::exit(Exit::Cancelled as i32),
        }
    }
}

#[cfg(unix)]
async fn signal() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn signal() -> io::Result<()> {
    tokio::signal::ctrl_c().await
}
