//! The system calls that would go around Landlock and the namespaces.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::ruleset;

/// io_uring opens sockets unseen by the filter, and the keyring holds the user's secrets.
const REFUSED: [i64; 4] =
    [libc::SYS_io_uring_setup, libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];
/// On x86-64 every call has a twin with this bit set, for the x32 ABI.
const X32_BIT: i64 = 0x4000_0000;
const X32_IOCTL: i64 = 514;
const SOCKET_TYPE_MASK: u64 = 0xf;

#[derive(Clone, Copy)]
pub(super) enum Sockets {
    Local,
    /// To whichever network the command is in.
    Internet,
}

pub(super) struct Filters([Arc<BpfProgram>; 2]);

impl Filters {
    pub(super) fn new() -> io::Result<Self> {
        let build = |sockets| filter(sockets).map(Arc::new).map_err(io::Error::other);
        Ok(Self([build(Sockets::Local)?, build(Sockets::Internet)?]))
    }

    pub(super) fn get(&self, sockets: Sockets) -> Arc<BpfProgram> {
        Arc::clone(&self.0[sockets as usize])
    }
}

fn filter(sockets: Sockets) -> Result<BpfProgram, BackendError> {
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> =
        REFUSED.map(|call| (call, Vec::new())).into();
    let mut families = vec![libc::AF_NETLINK];
    if let Sockets::Internet = sockets {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    if ruleset::guards_unix_sockets() {
        families.push(libc::AF_UNIX);
    } else {
        // One of a pair of datagram sockets can still send to any path.
        let of_type = |kind: i32| rule([(1, MaskedEq(SOCKET_TYPE_MASK), kind as u64)]);
        refused.insert(
            libc::SYS_socketpair,
            vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?],
        );
    }
    refused.insert(
        libc::SYS_socket,
        vec![rule(families.into_iter().map(|family| (0, Ne, family as u64)))?],
    );
    // These type into a terminal.
    let injections = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| rule([(1, Eq, request as _)]));
    refused.insert(libc::SYS_ioctl, injections.into_iter().collect::<Result<_, _>>()?);
    if cfg!(target_arch = "x86_64") {
        let twin = |call| X32_BIT | if call == libc::SYS_ioctl { X32_IOCTL } else { call };
        refused.extend(refused.clone().into_keys().map(|call| (twin(call), Vec::new())));
    }

    // For a socket this error says just what has happened, and the rest are rare.
    let refusal = SeccompAction::Errno(libc::ENETUNREACH as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// Matches when each argument, by its index, compares as given.
fn rule(
    conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, u64)>,
) -> Result<SeccompRule, BackendError> {
    let condition = |(index, operator, value)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value)
    };
    SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?)
}
