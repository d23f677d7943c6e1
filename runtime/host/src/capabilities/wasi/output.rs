//! Standard output and standard error, which go to the log in whole lines.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamError, StreamResult},
};

use super::MAX_WRITE;
use crate::wasm::Log;
use cordis_kernel::Result;

/// The destination of a guest's standard output and standard error. Each stream that the guest
/// opens is a clone of this value.
#[derive(Clone)]
pub(super) struct Output(Arc<Lines>);

struct Lines {
    log: Log,
    unfinished: Mutex<Vec<u8>>,
}

impl Output {
    pub fn new(log: Log) -> Self {
        Self(Arc::new(Lines { log, unfinished: Mutex::default() }))
    }

    pub fn clones(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// Logs any buffered text that does not end in a line break yet.
    pub fn finish(&self) -> Result<()> {
        self.print(b"\n")
    }

    fn print(&self, bytes: &[u8]) -> Result<()> {
        let mut text = self.0.unfinished.lock();
        text.extend(bytes);
        let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let ready = if text.len() - whole > MAX_WRITE { text.len() } else { whole };
        match String::from_utf8_lossy(text.drain(..ready).as_slice()).trim_end() {
            "" => Ok(()),
            lines => self.0.log.print(lines),
        }
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes).map_err(|error| StreamError::Trap(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE)
    }
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.print(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
