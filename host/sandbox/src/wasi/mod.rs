//! WASI 0.2, which the runtimes of Python and JavaScript import whole.
//!
//! Files, the environment and sockets are wasmtime's own, with nothing behind them. Clocks, random and the standard
//! streams are replaced: they answer from the event in hand, and never wait.

mod clocks;
mod poll;
mod random;
mod streams;

use std::time::Instant;

use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::{
    WasiCtx, WasiCtxView, WasiView,
    p2::bindings::{self, sync::io},
};

use crate::Host;

pub struct Wasi {
    nothing: WasiCtx,
    table: ResourceTable,
    born: Instant,
    /// With none, the next draw seeds it from the scope.
    random: Option<fastrand::Rng>,
}

impl Wasi {
    pub fn new() -> Self {
        let nothing = WasiCtx::builder().allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).build();
        // A guest's runtime seeds generators of its own as it starts. No two instances should share those.
        Self { nothing, table: ResourceTable::new(), born: Instant::now(), random: Some(fastrand::Rng::new()) }
    }

    pub fn begin_run(&mut self) {
        self.random = None;
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.nothing, table: &mut self.wasi.table }
    }
}

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    let replacements = [
        bindings::cli::stderr::add_to_linker::<Host, HasSelf<Host>>,
        bindings::cli::stdin::add_to_linker::<Host, HasSelf<Host>>,
        bindings::cli::stdout::add_to_linker::<Host, HasSelf<Host>>,
        bindings::clocks::monotonic_clock::add_to_linker::<Host, HasSelf<Host>>,
        bindings::clocks::wall_clock::add_to_linker::<Host, HasSelf<Host>>,
        bindings::random::insecure::add_to_linker::<Host, HasSelf<Host>>,
        bindings::random::insecure_seed::add_to_linker::<Host, HasSelf<Host>>,
        bindings::random::random::add_to_linker::<Host, HasSelf<Host>>,
        io::poll::add_to_linker::<Host, HasSelf<Host>>,
        io::streams::add_to_linker::<Host, HasSelf<Host>>,
    ];
    linker.allow_shadowing(true);
    replacements.into_iter().try_for_each(|replace| replace(linker, |host| host))
}
