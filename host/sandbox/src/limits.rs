//! Caps on what one call may use.

use std::num::NonZeroU32;

use host_core::{Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use wasmtime::ResourceLimiter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The sum of the instance's memories and tables.
    pub memory: Size,
    /// Covers time spent in host calls too.
    pub timeout: Span,
    /// The size of the answer, and of one HTTP body.
    pub output: Size,
    /// How many HTTP requests all of a plugin's calls may have in flight, and statements on each database.
    pub requests: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: Size::mebibytes(256),
            timeout: Span::seconds(30),
            output: Size::mebibytes(16),
            requests: const { NonZeroU32::new(16).unwrap() },
        }
    }
}

/// A `limits` table, in a manifest or in the config.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitSettings {
    pub memory: Option<Size>,
    pub timeout: Option<Span>,
    pub output: Option<Size>,
    pub requests: Option<NonZeroU32>,
}

impl Limits {
    /// The operator's say, which can raise a limit.
    pub fn set(self, settings: LimitSettings) -> Self {
        Self {
            memory: settings.memory.unwrap_or(self.memory),
            timeout: settings.timeout.unwrap_or(self.timeout),
            output: settings.output.unwrap_or(self.output),
            requests: settings.requests.unwrap_or(self.requests),
        }
    }

    /// A plugin's say, which can only lower one.
    pub fn lower(self, settings: LimitSettings) -> Self {
        let asked = self.set(settings);
        Self {
            memory: self.memory.min(asked.memory),
            timeout: self.timeout.min(asked.timeout),
            output: self.output.min(asked.output),
            requests: self.requests.min(asked.requests),
        }
    }
}

/// A cap that ended a call.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Exceeded {
    #[error("used more than its {0} of memory")]
    Memory(Size),
    #[error("printed more than {0}")]
    Printing(Size),
}

/// Counts all of an instance's memories and tables against one cap.
pub(crate) struct MemoryMeter {
    cap: Size,
    used: usize,
}

impl MemoryMeter {
    pub(crate) fn new(cap: Size) -> Self {
        Self { cap, used: 0 }
    }

    // Ending the call, where refusing to grow would do, lets the error name the cause.
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.cap.0 { Err(Exceeded::Memory(self.cap).into()) } else { Ok(true) }
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take(to.saturating_sub(from))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take(to.saturating_sub(from).saturating_mul(size_of::<usize>()))
    }
}
