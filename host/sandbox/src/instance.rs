//! One call: what goes in, the state that its instance runs against, and what comes out.

use std::sync::Arc;

use host_core::{Effect, ErrorKind, Json, Outbound, Outcome, Size, ToolError, text};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Store, Trap, UpdateDeadline};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use wasmtime_wasi_http::WasiHttpCtx;

use crate::capability::{Prepared, Services};
use crate::limits::{Exceeded, MemoryMeter};
use crate::printed::Printed;
use crate::scheduling::OwnThread;
use crate::{Capabilities, Limits};

// Wasmtime's own caps on these would let a guest make the host hold gigabytes.
const MOST_HANDLES: usize = 512;
const MOST_RANDOM_BYTES: u64 = 1 << 20;
const SMALLEST_TRANSFER_CAP: Size = Size::mebibytes(16);

/// Two ticks, so that a short call which happens to span one is not taken for a long one.
const TICKS_BEFORE_MOVING: u64 = 2;

pub struct Invocation {
    /// The [`crate::ExportedTool::name`] to run.
    pub tool: Arc<str>,
    pub arguments: Json,
    pub idempotency_key: String,
    /// With [`Effect::Read`], every grant is narrowed to reading.
    pub effect: Effect,
    pub capabilities: Arc<Capabilities>,
    pub limits: Limits,
    /// The caller's deadline. The call's own timeout may end it sooner.
    pub deadline: Instant,
    pub cancel: CancellationToken,
    pub services: Option<Arc<dyn Services>>,
    pub nesting: Nesting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// It queues for an instance.
    Outermost,
    /// It runs on its caller's permit: were it to queue, its caller could wait for ever.
    Inner,
}

impl Invocation {
    /// A call that can reach nothing, to be filled in.
    pub fn ungranted(limits: Limits) -> Self {
        Self {
            tool: Arc::default(),
            arguments: Json::null(),
            idempotency_key: String::new(),
            effect: Effect::Read,
            capabilities: Arc::default(),
            limits,
            deadline: Instant::now() + limits.timeout.0,
            cancel: CancellationToken::new(),
            services: None,
            nesting: Nesting::Outermost,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Answered(Outcome),
    /// The guest began and never answered, so nothing says how far it got.
    Interrupted(ToolError),
    /// It never got its turn, so it did nothing.
    NotBegun(ToolError),
}

impl Verdict {
    /// For a caller to whom an interruption is one more way to fail.
    pub fn into_outcome(self) -> Outcome {
        match self {
            Self::Answered(outcome) => outcome,
            Self::Interrupted(error) | Self::NotBegun(error) => Outcome::Error(error),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Completion {
    pub verdict: Verdict,
    /// What the guest wrote to its standard output and error.
    pub printed: String,
    pub requests: Vec<Outbound>,
    /// The longest wait that a server asked for.
    pub retry_after: Option<std::time::Duration>,
}

impl From<Verdict> for Completion {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, printed: String::new(), requests: Vec::new(), retry_after: None }
    }
}

pub(crate) struct State {
    pub(crate) granted: Prepared,
    pub(crate) thread: OwnThread,
    pub(crate) table: ResourceTable,
    pub(crate) wasi_http: WasiHttpCtx,
    wasi: WasiCtx,
    memory: MemoryMeter,
    printed: Printed,
}

impl State {
    pub(crate) fn store(
        engine: &Engine,
        invocation: &Invocation,
        thread: OwnThread,
    ) -> Store<Self> {
        let printed = Printed::default();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone()).max_random_size(MOST_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let granted = Prepared::new(invocation, &mut wasi);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        let memory = MemoryMeter::new(invocation.limits.memory);
        let state = Self {
            granted,
            thread,
            table,
            wasi_http: WasiHttpCtx::new(),
            wasi: wasi.build(),
            memory,
            printed,
        };

        let mut store = Store::new(engine, state);
        store.limiter(|state| &mut state.memory);
        store.set_max_component_handles(MOST_HANDLES);
        let largest_transfer = invocation.limits.output.max(SMALLEST_TRANSFER_CAP);
        store.set_hostcall_fuel(largest_transfer.0.saturating_mul(2));
        store.set_epoch_deadline(TICKS_BEFORE_MOVING);
        store.epoch_deadline_callback(|store| {
            store.data().thread.request();
            Ok(UpdateDeadline::Yield(1))
        });
        store
    }

    /// Says why the guest stopped, with its own last words where it crashed.
    pub(crate) fn explain(&self, error: &wasmtime::Error) -> String {
        if let Some(exceeded) = error.downcast_ref::<Exceeded>() {
            return format!("it {exceeded}");
        }
        let cause = match (error.downcast_ref::<I32Exit>(), error.downcast_ref::<Trap>()) {
            (Some(I32Exit(status)), _) => format!("it exited with status {status}"),
            (None, Some(trap)) => format!("it crashed ({trap})"),
            (None, None) => text::clip(&format!("{error:#}"), 600).into_owned(),
        };
        let printed = self.printed.text();
        let last_words =
            printed.lines().filter(|line| !line.is_empty() && !line.starts_with("note: "));
        let mut last_words: Vec<_> =
            last_words.rev().take(4).map(|line| text::clip(line, 300)).collect();
        last_words.reverse();
        if last_words.is_empty() { cause } else { format!("{cause}: {}", last_words.join(" ")) }
    }

    /// WASI tells a guest of a refusal only by an error code, so a failure that follows one is given its words.
    pub(crate) fn complete(self, mut verdict: Verdict) -> Completion {
        let retry_after = self.granted.retry_after();
        let (untold, requests) = self.granted.finish();
        match (untold, &mut verdict) {
            (Some(untold), Verdict::Answered(Outcome::Error(error)))
                if error.kind == untold.kind =>
            {
                *error = untold
            }
            (Some(untold), Verdict::Answered(Outcome::Error(error)))
                if error.kind == ErrorKind::Failed =>
            {
                *error = ToolError::new(
                    untold.kind,
                    format!("{} (the plugin said: {})", untold.message, error.message),
                );
            }
            (Some(untold), Verdict::Interrupted(error)) => {
                error.message += &format!("; before that, {}", untold.message)
            }
            _ => {}
        }
        Completion { verdict, printed: self.printed.text(), requests, retry_after }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}
