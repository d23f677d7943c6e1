//! Conveniences on the records of `wit/harness`.

use std::fmt;

use super::{FileRange, ShellExit};

impl FileRange {
    /// From the first line, as many as come to `bytes`.
    pub fn up_to(bytes: u32) -> Self {
        Self { skip: 0, lines: u64::MAX, bytes }
    }
}

impl fmt::Display for ShellExit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code: {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut(limit) => write!(f, "timed out after {limit} ms"),
        }
    }
}
