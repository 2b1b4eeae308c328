//! A plugin's capabilities as one call holds them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use std::time::Duration;

use async_trait::async_trait;
use host_core::{
    Access, ErrorKind, Json, KeyValue, Outbound, Outcome, Progress, SlotName, StandIn, ToolError,
    ToolName, UserName, text,
};
use wasmtime_wasi::WasiCtxBuilder;

use super::{dirs, env};
use crate::{Capabilities, Invocation, Limits};

/// Bounds what a call adds to the journal, however many requests it makes.
const MOST_LOGGED: usize = 200;

/// What a call gets from the layers above the sandbox.
#[async_trait]
pub trait Services: Send + Sync {
    /// On whose behalf the call is made.
    fn user(&self) -> &UserName;

    fn key_value(&self) -> &dyn KeyValue;

    /// With one, no request is sent and no command runs.
    fn stand_in(&self) -> Option<Arc<dyn StandIn>>;

    fn progress(&self, progress: Progress);

    /// A `read` tool has tried to change something, and was refused in these words.
    fn overreached(&self, refusal: &str);

    /// Calls another plugin's tool, through the gate.
    async fn call(&self, tool: ToolName, arguments: Json) -> Outcome;
}

pub(crate) struct Prepared {
    pub(super) capabilities: Arc<Capabilities>,
    /// The most that the tool's effect allows, whatever was granted.
    pub(super) ceiling: Access,
    pub(super) limits: Limits,
    pub(super) log: Log,
    pub(super) services: Option<Arc<dyn Services>>,
}

impl Prepared {
    pub(crate) fn new(invocation: &Invocation, wasi: &mut WasiCtxBuilder) -> Self {
        dirs::prepare(wasi);
        env::prepare(&invocation.capabilities, wasi);
        Self {
            capabilities: Arc::clone(&invocation.capabilities),
            ceiling: invocation.effect.access(),
            limits: invocation.limits,
            log: Log::default(),
            services: invocation.services.clone(),
        }
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.log.lock().retry_after
    }

    /// What the guest could not be told in words, if anything, and the requests that it made.
    pub(crate) fn finish(self) -> (Option<ToolError>, Vec<Outbound>) {
        let mut logged = self.log.lock();
        if let Some((services, refusal)) = self.services.as_ref().zip(logged.overreach.take()) {
            services.overreached(&refusal);
        }
        let mut requests = std::mem::take(&mut logged.requests);
        if let more @ 1.. = logged.count.saturating_sub(MOST_LOGGED) {
            requests.push(Outbound {
                slot: String::new(),
                request: format!("{more} more"),
                result: "not recorded".to_owned(),
            });
        }
        (logged.untold.take(), requests)
    }

    pub(super) fn services(&self) -> Result<Arc<dyn Services>, ToolError> {
        self.services.clone().ok_or_else(|| {
            ToolError::new(ErrorKind::Unavailable, "this call runs outside a harness")
        })
    }

    pub(super) fn stand_in(&self) -> Option<Arc<dyn StandIn>> {
        self.services.as_ref()?.stand_in()
    }

    /// The refusal of a slot that is not granted.
    pub(super) fn ungranted(&self, kind: &str, name: &str) -> ToolError {
        let plugin = &self.capabilities.plugin;
        let slots = self.capabilities.slots.iter().filter(|slot| slot.grant.is_some());
        let granted =
            text::list(slots.filter_map(|slot| slot.name.strip_prefix(kind)?.strip_prefix('.')));
        let granted =
            if granted.is_empty() { String::new() } else { format!(" (granted: {granted})") };
        let slot = format!("`{kind}.{}`", text::clip(name, 64));
        self.capabilities.denied(
            &format!("use {slot}"),
            &format!("that takes {slot} in its needs and in [grants.{plugin}]{granted}"),
        )
    }

    /// Refuses a change unless both the tool's effect and the slot allow one.
    pub(super) fn require_write(
        &self,
        tried: &str,
        kind: &str,
        name: &SlotName,
        granted: Access,
    ) -> Result<(), ToolError> {
        let plugin = &self.capabilities.plugin;
        match (granted, self.ceiling) {
            (Access::Write, Access::Write) => Ok(()),
            (Access::Write, Access::Read) => {
                Err(self.log.overreach(self.capabilities.denied(tried, READ_TOOL)))
            }
            (Access::Read, _) => {
                let why = format!(
                    "that takes `access = \"write\"` on `{kind}.{name}` in its needs and in [grants.{plugin}]"
                );
                Err(self.capabilities.denied(tried, &why))
            }
        }
    }
}

impl crate::bindings::imports::progress::Host for crate::instance::State {
    async fn report(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        if let Some(services) = self.granted.services.as_ref().filter(|_| done.is_finite()) {
            let message = message.map(|message| text::clip(&message, 200).into_owned());
            services.progress(Progress {
                done,
                total: total.filter(|total| total.is_finite()),
                message,
            });
        }
    }
}

pub(super) const READ_TOOL: &str = "a `read` tool changes nothing, whatever its plugin was granted";

impl Capabilities {
    /// Names the plugin, what it tried, and why it may not.
    pub(super) fn denied(&self, tried: &str, why: &str) -> ToolError {
        ToolError::new(
            ErrorKind::Denied,
            format!("plugin `{}` may not {}: {why}", self.plugin, text::clip(tried, 300)),
        )
    }
}

/// What a call did outside its instance. Requests under way write to it too.
#[derive(Clone, Default)]
pub(super) struct Log(Arc<Mutex<Logged>>);

#[derive(Default)]
struct Logged {
    untold: Option<ToolError>,
    overreach: Option<String>,
    requests: Vec<Outbound>,
    count: usize,
    retry_after: Option<Duration>,
    /// Of HTTP bodies, which the host holds for the guest.
    bytes: usize,
}

impl Log {
    /// Keeps the reason for a failure that the guest sees only as an error code.
    pub(super) fn untold(&self, error: ToolError) {
        self.lock().untold = Some(error);
    }

    /// Keeps a refusal that shows a tool's effect to be wrong, whatever the guest makes of it.
    pub(super) fn overreach(&self, refusal: ToolError) -> ToolError {
        self.lock().overreach = Some(refusal.message.clone());
        refusal
    }

    /// Notes a request before it is sent. The function returned notes what came of it.
    pub(super) fn sending(
        &self,
        kind: &str,
        slot: &SlotName,
        request: &str,
    ) -> impl FnOnce(&str) + use<> {
        let (log, mut logged) = (self.clone(), self.lock());
        let index = logged.count;
        logged.count += 1;
        if index < MOST_LOGGED {
            let request = text::clip(request, 500).into_owned();
            logged.requests.push(Outbound {
                slot: format!("{kind}.{slot}"),
                request,
                result: "no answer".to_owned(),
            });
        }
        move |result| {
            if let Some(request) = log.lock().requests.get_mut(index) {
                request.result = text::clip(result, 200).into_owned();
            }
        }
    }

    pub(super) fn asked_to_wait(&self, wait: Option<Duration>) {
        let mut logged = self.lock();
        logged.retry_after = logged.retry_after.max(wait);
    }

    /// Counts more bytes, and gives the call's total.
    pub(super) fn hold(&self, bytes: usize) -> usize {
        let mut logged = self.lock();
        logged.bytes += bytes;
        logged.bytes
    }

    fn lock(&self) -> MutexGuard<'_, Logged> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
