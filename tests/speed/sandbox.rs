//! One call through the sandbox, beside the least that wasmtime needs for a fresh instance.

use std::time::Duration;

use host_core::{Digest, Json, Outcome};
use host_sandbox::{Invocation, Limits, Sandbox, Verdict};
use host_testkit::{component, runtime, target_dir};
use serde_json::json;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker, ResourceTable,
};
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store,
};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use crate::measure::{each, race, report};

pub(crate) fn call_beside_bare_wasmtime() {
    compare("Rust", &component("echo"), 1000);
}

pub(crate) fn other_languages_beside_bare_wasmtime() {
    let python = "from host_sdk import tool\n@tool('read')\ndef echo(text: str) -> str:\n    'Echoes.'\n    return text\n";
    let javascript = "import { t, tool } from './sdk/index.js';\n\
        export const echo = tool({ description: 'Echoes.', effect: 'read', input: { text: t.string() }, output: t.string() }, ({ text }) => text);";
    for (language, file, source) in
        [("python", "plugin.py", python), ("js", "plugin.js", javascript)]
    {
        let site = host_testkit::Site::empty(crate::HOST).with_toolchains();
        site.host(["plugin", "new", "echo", "--lang", language]).exits(0);
        site.write(&format!("echo/{file}"), source);
        site.host(["plugin", "build", "echo"]).exits(0);
        compare(language, &std::fs::read(site.path("echo/echo.wasm")).unwrap(), 30);
    }
}

/// `bytes` is a plugin with a tool `echo`.
fn compare(language: &str, bytes: &[u8], calls_in_a_round: u32) {
    let runtime = runtime();
    let program = Sandbox::new(&target_dir().join("tmp/cache"))
        .unwrap()
        .load(bytes, Digest::of(bytes))
        .unwrap();
    let mut compiled = None;
    let bare = [Reset::DirtyPages, Reset::Copy, Reset::Unmap]
        .map(|reset| Bare::new(bytes, &mut compiled, reset));
    for size in [5, 100_000] {
        let arguments = Json::from(json!({"text": "x".repeat(size)}));
        let call = async || {
            let invocation = Invocation {
                tool: "echo".into(),
                arguments: arguments.clone(),
                ..Invocation::ungranted(Limits::default())
            };
            let verdict = program.call(invocation).await.verdict;
            assert!(
                matches!(verdict, Verdict::Answered(Outcome::Value(value)) if value.as_str().len() == size + 2)
            );
        };
        let mut ours = || runtime.block_on(each(calls_in_a_round, &call));
        let [mut a, mut b, mut c] =
            bare.each_ref().map(|bare| || bare.time(calls_in_a_round, arguments.as_str(), size));
        let times = race(15, &mut [&mut ours, &mut a, &mut b, &mut c]);
        report(
            &format!("{language} echo of {size} bytes"),
            times[0],
            "bare wasmtime",
            *times[1..].iter().min().unwrap(),
        );
    }
}

/// How a pooled memory is cleaned. The yardstick is whichever is fastest.
enum Reset {
    DirtyPages,
    Copy,
    Unmap,
}

/// Synchronous, with no limiter and no timer, and with no check of the answer.
struct Bare {
    component: InstancePre<Wasi>,
    call: ComponentExportIndex,
}

struct Wasi(WasiCtx, ResourceTable);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

impl WasiHttpView for Wasi {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        unreachable!("an echo sends nothing")
    }
}

/// Python and JavaScript import the whole contract, though an echo calls none of it.
fn link_the_contract_to_traps(linker: &mut Linker<Wasi>, component: &Component) {
    let (engine, types) = (component.engine(), component.component_type());
    for (name, import) in types.imports(engine).filter(|(name, _)| name.starts_with("agent-host:"))
    {
        let ComponentItem::ComponentInstance(interface) = import.ty else { continue };
        let mut linked = linker.instance(name).unwrap();
        for (function, export) in interface.exports(engine) {
            if let ComponentItem::ComponentFunc(_) = export.ty {
                linked.func_new(function, |_, _, _, _| wasmtime::bail!("not linked")).unwrap();
            }
        }
    }
}

#[derive(ComponentType, Lift)]
#[component(variant)]
enum Answer {
    #[component(name = "value")]
    Value(String),
    #[component(name = "no-match")]
    NoMatch(#[expect(dead_code)] String),
}

#[derive(ComponentType, Lift)]
#[component(record)]
#[expect(dead_code)]
struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code)]
enum ErrorKind {
    #[component(name = "invalid-input")]
    InvalidInput,
    #[component(name = "not-found")]
    NotFound,
    #[component(name = "denied")]
    Denied,
    #[component(name = "unavailable")]
    Unavailable,
    #[component(name = "timeout")]
    Timeout,
    #[component(name = "failed")]
    Failed,
}

impl Bare {
    #[expect(unsafe_code, reason = "loading compiled code")]
    fn new(bytes: &[u8], compiled: &mut Option<Vec<u8>>, reset: Reset) -> Self {
        let mut pool = PoolingAllocationConfig::new();
        pool.table_keep_resident(64 << 10).table_elements(100_000);
        match reset {
            Reset::DirtyPages => {
                pool.linear_memory_keep_resident(64 << 20).pagemap_scan(Enabled::Auto)
            }
            Reset::Copy => pool.linear_memory_keep_resident(2 << 20),
            Reset::Unmap => &mut pool,
        };
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
        let engine = Engine::new(&config).unwrap();
        let compiled = compiled.get_or_insert_with(|| engine.precompile_component(bytes).unwrap());
        // SAFETY: this process has just compiled it.
        let component = unsafe { Component::deserialize(&engine, compiled) }.unwrap();
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
        wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker).unwrap();
        link_the_contract_to_traps(&mut linker, &component);
        let tools = component.get_export_index(None, "agent-host:plugin/tools@1.0.0");
        Self {
            call: component.get_export_index(tools.as_ref(), "call").unwrap(),
            component: linker.instantiate_pre(&component).unwrap(),
        }
    }

    fn time(&self, count: u32, arguments: &str, size: usize) -> Duration {
        let started = std::time::Instant::now();
        for _ in 0..count {
            let printed = MemoryOutputPipe::new(1 << 20);
            let wasi = WasiCtx::builder().stdout(printed.clone()).stderr(printed).build();
            let mut store = Store::new(self.component.engine(), Wasi(wasi, ResourceTable::new()));
            store.set_epoch_deadline(1);
            let instance = self.component.instantiate(&mut store).unwrap();
            let call = instance
                .get_typed_func::<(&str, &str, &str), (Result<Answer, Error>,)>(
                    &mut store, self.call,
                )
                .unwrap();
            let (answer,) = call.call(&mut store, ("echo", arguments, "")).unwrap();
            assert!(matches!(answer, Ok(Answer::Value(value)) if value.len() == size + 2));
        }
        started.elapsed() / count
    }
}
