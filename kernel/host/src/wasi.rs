//! WASI, for guests whose language needs it: clocks and random numbers, and the folders
//! that were granted. There is no environment, no socket, and no stream of CLAT's.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::clocks::WasiClocksCtxView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::{self, Host as Clock};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

const MAX_ERROR_BYTES: usize = 1 << 20;

pub(crate) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    errors: MemoryOutputPipe,
    /// No deadline can interrupt a sleep, so each is cut to this.
    longest_sleep: Duration,
    cancel: CancellationToken,
}

struct Sleep {
    until: Instant,
    cancel: CancellationToken,
}

pub(crate) struct Preopen {
    pub(crate) folder: PathBuf,
    /// What the guest calls it.
    pub(crate) name: String,
    pub(crate) is_writable: bool,
}

pub(crate) trait HasWasi: WasiView {
    fn wasi(&mut self) -> &mut Wasi;
}

pub(crate) fn add_to_linker<T: HasWasi>(linker: &mut Linker<T>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    monotonic_clock::add_to_linker::<T, HasSelf<Wasi>>(linker.allow_shadowing(true), T::wasi)
}

impl Wasi {
    pub(crate) fn new(
        longest_sleep: Duration,
        cancel: CancellationToken,
        preopens: &[Preopen],
    ) -> Result<Self> {
        let (mut builder, errors) = (WasiCtx::builder(), MemoryOutputPipe::new(MAX_ERROR_BYTES));
        builder.stderr(errors.clone()).allow_blocking_current_thread(true);
        builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        for Preopen { folder, name, is_writable } in preopens {
            let rights = if *is_writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            (builder.preopened_dir(folder, name, rights)).map_err(|error| {
                wasmtime::format_err!("cannot mount {}: {error}", folder.display())
            })?;
        }
        Ok(Self {
            context: builder.build(),
            table: ResourceTable::new(),
            errors,
            longest_sleep,
            cancel,
        })
    }

    pub(crate) fn view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.table }
    }

    /// What the guest wrote to its standard error.
    pub(crate) fn errors(&self) -> String {
        String::from_utf8_lossy(&self.errors.contents()).into()
    }

    fn clock(&mut self) -> WasiClocksCtxView<'_> {
        WasiClocksCtxView { ctx: self.context.clocks(), table: &mut self.table }
    }
}

impl Clock for Wasi {
    fn now(&mut self) -> Result<u64> {
        self.clock().now()
    }

    fn resolution(&mut self) -> Result<u64> {
        self.clock().resolution()
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        let now = self.now()?;
        self.subscribe_duration(when.saturating_sub(now))
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> Result<Resource<DynPollable>> {
        let until = Instant::now() + self.longest_sleep.min(Duration::from_nanos(nanoseconds));
        let sleep = self.table.push(Sleep { until, cancel: self.cancel.clone() })?;
        subscribe(&mut self.table, sleep)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Sleep {
    async fn ready(&mut self) {
        if self.until > Instant::now() {
            self.cancel.run_until_cancelled(tokio::time::sleep_until(self.until)).await;
        }
    }
}
