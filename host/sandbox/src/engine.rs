//! The wasmtime engine, and what all of its calls share.

use std::path::Path;
use std::sync::Arc;

use host_core::{Digest, Fault};
use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::code_cache::CodeCache;
use crate::instance::State;
use crate::scheduling::Ticker;
use crate::{LoadError, Program, binary, capability};

/// How many outermost calls run at once. More wait their turn.
const CONCURRENT_CALLS: u32 = 64;

/// How deep calls between plugins may nest below an outermost one.
pub const DEEPEST_NESTING: u32 = 4;

// What one component may be made of. A full pool is an error and not a wait, so the pool holds this
// much for every instance that can exist.
const CORE_INSTANCES: u32 = 64;
const MEMORIES: u32 = 4;
const TABLES: u32 = 16;
const TABLE_ELEMENTS: usize = 100_000;

/// Memory up to this size is reset by copying and stays mapped, which spares the next call's page faults.
const KEEP_RESIDENT: usize = 8 << 20;

/// Compiles, links and runs components. Clones share everything.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) engine: Engine,
    pub(crate) ticker: Ticker,
    pub(crate) permits: Arc<Semaphore>,
    linker: Linker<State>,
    cache: CodeCache,
}

impl Sandbox {
    /// `cache_dir` is the user's own cache directory, where compiled code is kept.
    pub fn new(cache_dir: &Path) -> Result<Self, Fault> {
        Self::start(cache_dir).map_err(|error| {
            let fix = "raise this process's limits on memory and threads (see `ulimit -a`)";
            Fault::new(format!("cannot start the sandbox: {error:#}"), fix)
        })
    }

    fn start(cache_dir: &Path) -> wasmtime::Result<Self> {
        // The pool reserves terabytes of address space, which `ulimit -v` refuses.
        let engine = Engine::new(&engine_config()).or_else(|_| Engine::new(&frugal_config()))?;
        let mut linker = Linker::new(&engine);
        capability::link(&mut linker)?;
        Ok(Self(Arc::new(Shared {
            cache: CodeCache::new(cache_dir, &engine),
            ticker: Ticker::start(&engine)?,
            permits: Arc::new(Semaphore::new(CONCURRENT_CALLS as usize)),
            linker,
            engine,
        })))
    }

    /// Compiles and links `bytes`, whose digest is `digest`. Blocks for seconds on a cold cache.
    pub fn load(&self, bytes: &[u8], digest: Digest) -> Result<Program, LoadError> {
        binary::inspect(bytes)?;
        let component = self.0.cache.get_or_compile(bytes, digest)?;
        let linked = self.0.linker.instantiate_pre(&component);
        Program::new(self.clone(), linked.map_err(|error| LoadError::Link(format!("{error:#}")))?)
    }

    /// Says why compiled code is not being kept, if it is not.
    pub fn check_cache(&self) -> Result<(), Fault> {
        self.0.cache.check()
    }
}

/// The settings that calls run under, where the address space allows.
fn engine_config() -> Config {
    let instances = CONCURRENT_CALLS * (1 + DEEPEST_NESTING);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_core_instances(instances * CORE_INSTANCES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .total_memories(instances * MEMORIES)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .total_tables(instances * TABLES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .table_elements(TABLE_ELEMENTS)
        .max_unused_warm_slots(CONCURRENT_CALLS)
        .table_keep_resident(64 << 10);
    // Without the kernel's list of dirty pages, everything resident is reset after each call.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(KEEP_RESIDENT);
    }
    let mut config = base_config();
    config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
    config
}

/// Reserves little address space, at the price of checking each memory access.
fn frugal_config() -> Config {
    let mut config = base_config();
    config
        .memory_reservation(0)
        .memory_guard_size(64 << 10)
        .memory_reservation_for_growth(16 << 20);
    config
}

fn base_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).generate_address_map(false);
    // Only debuggers and profilers read it, and registering it slows every load.
    config.native_unwind_info(cfg!(windows));
    config
}
