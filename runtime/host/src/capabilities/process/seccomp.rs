//! A seccomp filter that blocks the system calls with which a program could escape a sandbox that
//! only restricts file access.

use std::{collections::BTreeMap, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen::Dword, SeccompCmpOp,
    SeccompCondition, SeccompFilter, SeccompRule,
};

/// On x86-64, this bit selects the x32 twin of a system call.
const X32: i64 = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;

/// Which sockets a program may open. A connected pair is always allowed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sockets {
    Any,
    /// Only the socket families that a network namespace confines. Unix sockets are excluded
    /// because they are reached by path, and would let a program ask a service such as Docker or
    /// D-Bus to run commands outside the sandbox.
    Namespaced,
    None,
}

pub(super) struct Filter(BpfProgram);

impl Filter {
    /// Compiles the filter. With `keep_session`, it also blocks `setsid`, so that no process can
    /// leave the session that the host uses to find and kill it.
    pub fn new(sockets: Sockets, keep_session: bool) -> io::Result<Self> {
        compile(sockets, keep_session).map(Self).map_err(io::Error::other)
    }

    /// Installs the filter on the calling thread. It does not allocate, so it is safe to call
    /// between fork and exec.
    pub fn apply(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(|_| io::ErrorKind::PermissionDenied.into())
    }
}

fn compile(sockets: Sockets, keep_session: bool) -> Result<BpfProgram, BackendError> {
    let argument = |index, test, value: i32| {
        SeccompCondition::new(index, Dword, test, value.unsigned_abs().into())
    };
    // A system call with an empty list of rules is always refused. io_uring is refused because it
    // can open sockets without going through this filter.
    let always =
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = always.map(|call| (call, Vec::new())).into();
    if keep_session {
        refused.insert(libc::SYS_setsid, Vec::new());
    }
    if sockets != Sockets::Any {
        let confined = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        let other: Result<_, _> =
            confined.map(|family| argument(0, SeccompCmpOp::Ne, family)).into_iter().collect();
        let rules =
            if sockets == Sockets::None { Vec::new() } else { vec![SeccompRule::new(other?)?] };
        refused.insert(libc::SYS_socket, rules);
        // Refuse datagram socket pairs too, because either end can still send to any Unix socket by
        // its path.
        let of_type =
            |kind| SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE), kind)?]);
        refused.insert(
            libc::SYS_socketpair,
            vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?],
        );
    }
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refuse = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    SeccompFilter::new(refused, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
