//! `wasi:http`, which refuses every request.

use wasmtime::component::Linker;
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use crate::instance::State;

type Transfer = Box<dyn Future<Output = Result<(), Error>> + Send>;

#[derive(Default)]
pub(super) struct Prepared {
    context: WasiHttpCtx,
    hooks: Refuse,
}

#[derive(Default)]
struct Refuse;

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Prepared { context, hooks } = &mut self.granted.http;
        WasiHttpCtxView { hooks, table: &mut self.table, ctx: context }
    }
}

impl WasiHttpHooks for Refuse {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Transfer,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Transfer), Error>> + Send> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}
