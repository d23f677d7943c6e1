//! WASI 0.2, backed by the same grants as `wit/host`. Toolchains import WASI whether or not the
//! code uses it, so importing it needs no grant. A guest without grants simply sees no files,
//! environment variables or network.

mod outgoing;
mod output;

use std::{path::PathBuf, sync::Arc};

use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView, p2::DynOutputStream};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use self::{outgoing::Outgoing, output::Output};
use super::{
    Granted, Sandbox, blocking,
    fs::{Access, Grant},
    git::{Area, Guard},
    sandbox::Openings,
    trust::Window,
};
use crate::wasm::Guest;
use cordis_kernel::{Error, Result};

/// The most bytes that one write to standard output or to a request body may contain.
const MAX_WRITE: usize = 64 << 10;

pub(super) struct Wasi {
    ctx: WasiCtx,
    http: WasiHttpCtx,
    /// The table of WASI resources. It is separate from the guest's main table and has a much lower
    /// limit, because each resource here can hold a file or a buffer.
    table: ResourceTable,
    /// The folders that the guest may write to.
    writable: Vec<PathBuf>,
    /// The Git guard and the trust window that cover the guest's writes. They are opened by a WASI
    /// call, and closed once the guest has no running task and no open output stream to a file.
    window: Option<(Guard, Window)>,
    output: Output,
    outgoing: Outgoing,
}

impl Wasi {
    pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
        wasmtime_wasi::p2::add_to_linker_async(linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
    }

    pub fn new(guest: &Guest, granted: &Arc<Granted>, openings: &Openings) -> Result<Self> {
        let mut ctx = WasiCtx::builder();
        ctx.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        ctx.max_random_size(guest.limits.message.as_u64());
        let output = Output::new(guest.log.clone());
        ctx.stdout(output.clone()).stderr(output.clone());
        for name in &granted.env {
            if let Some(value) = granted.machine.variable(name) {
                ctx.env(name, value);
            }
        }
        // Leave out grants with `hideSecrets`, because WASI cannot hide part of a folder.
        let folders = granted.fs.iter().filter(|grant| !grant.hide_secrets);
        let is_there = |grant: &&Grant| {
            !grant.optional || grant.path.unmoved().is_ok_and(|real| real.is_dir())
        };
        for grant in folders.clone().filter(is_there) {
            let perms =
                if grant.access == Access::Write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            // A folder inside the workspace is also preopened under its relative path.
            let relative = grant.path.path.strip_prefix(&granted.machine.workspace).ok();
            let relative = relative.map(|path| format!("./{}", path.display()));
            for name in [grant.path.path.display().to_string()].into_iter().chain(relative) {
                ctx.preopened_dir(&grant.path.real, name.trim_end_matches('/'), perms)
                    .map_err(|error| Error::Failed(format!("{name}: {error}")))?;
            }
        }
        let outgoing = Outgoing::new(guest, granted.clone(), openings.clone());
        let mut table = ResourceTable::new();
        table.set_max_capacity(guest.limits.open);
        let writable = folders.filter(|grant| grant.access == Access::Write);
        let writable = writable.map(|grant| grant.path.real.clone()).collect();
        Ok(Self {
            ctx: ctx.build(),
            http: WasiHttpCtx::new(),
            table,
            writable,
            window: None,
            output,
            outgoing,
        })
    }

    /// Called when the guest has no running task. Closes the window, unless an open stream may
    /// still be finishing a write that the guest began.
    pub fn rest(&mut self) {
        // Ignore the error. If the guest is over its log limit, its next write reports that.
        let _ = self.output.finish();
        if self.window.is_some() {
            let streams =
                self.table.iter_mut().filter(|object| object.is::<DynOutputStream>()).count();
            // Keep the window open if any stream is not standard output or standard error. Each of
            // those streams is a clone of `output`. Three more clones are not streams:
            // `self.output`, and the two that the WASI context holds.
            if streams + 3 <= self.output.clones() {
                self.window = None;
            }
        }
    }
}

#[expect(clippy::expect_used, reason = "WASI is linked only for the components that get a context")]
fn present(wasi: &mut Option<Box<Wasi>>) -> &mut Wasi {
    wasi.as_mut().expect("a WASI function was called without a WASI context")
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let Wasi { ctx, table, writable, window, .. } = present(&mut self.wasi);
        if window.is_none() && !writable.is_empty() {
            let machine = &self.granted.machine;
            let area = Area { writable: writable.clone(), ..Area::default() };
            let open = || {
                let window = machine.trust.open_window(writable.clone())?;
                Guard::begin(machine, area).map(|guard| (guard, window))
            };
            match blocking::in_place(open) {
                Ok(opened) => *window = Some(opened),
                Err(error) => {
                    // Writes cannot be guarded, so crash the guest. Drop its handles as well, so
                    // that it cannot write anything before the crash takes effect.
                    *table = ResourceTable::new();
                    table.set_max_capacity(0);
                    self.guest.scope.crash(Error::Failed(error.to_string()));
                }
            }
        }
        WasiCtxView { ctx, table }
    }
}

impl WasiHttpView for Sandbox {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Wasi { http, outgoing, table, .. } = present(&mut self.wasi);
        WasiHttpCtxView { ctx: http, hooks: outgoing, table }
    }
}
