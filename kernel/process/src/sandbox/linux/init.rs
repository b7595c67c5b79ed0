//! The processes between CLAT and a shell in a PID namespace.
//!
//! ```text
//! clat ─ keeper    enters the session's namespaces, and waits
//!          └ init  process 1: reaps, reports, and exits when CLAT's socket closes
//!              └ shell
//! ```
//!
//! When init exits, the kernel kills all that is left in its namespace. So nothing
//! survives a stop, `setsid` or not, and nothing survives CLAT, even by `kill -9`.
//!
//! Only the keeper is a fork. The other two share its copy of the memory, which
//! saves most of the cost of the sandbox. None of them may allocate or take a lock.

// clone, execve and signal masks have no safe form.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::ptr;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, wait};

use super::steps::Steps;
use super::sys::checked;
use crate::shell::Shell;
use crate::tree::Tree;

const STACK_BYTES: usize = 128 << 10;
/// What shells report for a command that could not be run.
const CANNOT_RUN: c_int = 126;

/// The keeper takes the `enter` steps, and the shell the `confine` steps.
pub(super) fn spawn(shell: Shell, enter: Steps, confine: Steps) -> io::Result<Tree> {
    let (ours, theirs) = UnixStream::pair()?;
    let environment =
        shell.environment.iter().map(|(name, value)| [name.as_os_str(), value].join("=".as_ref()));
    let plan = Plan {
        arguments: Strings::new(shell.arguments.iter().cloned())?,
        environment: Strings::new(environment)?,
        confine,
        clat: theirs,
    };
    let mut command = shell.command_with_streams()?;
    // SAFETY: `keep` and all that it starts only make system calls.
    unsafe { command.pre_exec(move || Ok(enter.run().and_then(|()| keep(&plan))?)) };
    ours.set_nonblocking(true)?;
    Ok(Tree::Namespace { keeper: command.spawn()?, init: tokio::net::UnixStream::from_std(ours)? })
}

struct Plan {
    arguments: Strings,
    environment: Strings,
    confine: Steps,
    clat: UnixStream,
}

/// C strings, with the addresses that execve wants.
struct Strings {
    addresses: Vec<usize>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let owned =
            strings.map(|string| CString::new(string.into_vec())).collect::<Result<Vec<_>, _>>()?;
        let addresses =
            owned.iter().map(|string| string.as_ptr().expose_provenance()).chain([0]).collect();
        Ok(Self { addresses, _owned: owned })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.addresses.as_ptr().cast()
    }
}

/// Returns only if init cannot be started.
fn keep(plan: &Plan) -> rustix::io::Result<()> {
    // The handlers are CLAT's, and must not run in these processes.
    mask_signals(libc::sigfillset);
    rustix::process::setsid()?;
    let mut stack = [MaybeUninit::uninit(); STACK_BYTES];
    start(init, plan, &mut stack, libc::CLONE_NEWPID | libc::CLONE_NEWNS)?;
    close_from(0);
    let _ = wait(WaitOptions::empty());
    // SAFETY: this ends the process, without running any of CLAT's clean-up.
    unsafe { libc::_exit(0) }
}

extern "C" fn init(plan: *mut c_void) -> c_int {
    // SAFETY: `start` passes a plan that the keeper holds for as long as init lives.
    let plan = unsafe { &*plan.cast::<Plan>() };
    let mut stack = [MaybeUninit::uninit(); STACK_BYTES / 2];
    let Ok(shell) = start(run_shell, plan, &mut stack, libc::CLONE_VFORK) else {
        return CANNOT_RUN;
    };

    // Holding the shell's output or CLAT's files would keep others from seeing them close.
    // SAFETY: afterwards only descriptors 0 and 1 are used, and both are opened here.
    let (clat, children) = unsafe {
        libc::dup2(plan.clat.as_raw_fd(), 0);
        close_from(1);
        let mut signals = std::mem::zeroed();
        libc::sigaddset(&raw mut signals, libc::SIGCHLD);
        if libc::signalfd(-1, &raw const signals, libc::SFD_NONBLOCK) != 1 {
            return CANNOT_RUN;
        }
        (BorrowedFd::borrow_raw(0), BorrowedFd::borrow_raw(1))
    };
    while reap(shell, clat) {
        let mut waits = [PollFd::new(&clat, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
        let _ = poll(&mut waits, None);
        let mut buffer = [0; size_of::<libc::signalfd_siginfo>()];
        let _ = rustix::io::read(children, &mut buffer);
        if !waits[0].revents().is_empty() {
            let Ok(1..) = rustix::io::read(clat, &mut buffer) else { break };
            // SAFETY: the call takes no pointer. From process 1, -1 is the rest of its namespace.
            unsafe { libc::kill(-1, libc::SIGTERM) };
        }
    }
    0
}

/// Collects the processes that have ended, and returns whether any is left.
fn reap(shell: i64, clat: BorrowedFd<'_>) -> bool {
    let mut status = None;
    let any_left = loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, ended))) if i64::from(pid.as_raw_pid()) == shell => status = Some(ended),
            Ok(Some(_)) => {}
            Ok(None) => break true,
            Err(_) => break false,
        }
    };
    if let Some([a, b, c, d]) = status.map(|status| status.as_raw().to_be_bytes()) {
        let _ = rustix::io::write(clat, &[a, b, c, d, any_left.into()]);
    }
    any_left
}

extern "C" fn run_shell(plan: *mut c_void) -> c_int {
    // SAFETY: as in `init`.
    let plan = unsafe { &*plan.cast::<Plan>() };
    if plan.confine.run().is_ok() {
        mask_signals(libc::sigemptyset);
        // SAFETY: both lists end in a null pointer, and the first has the program in front.
        unsafe {
            libc::execve(
                *plan.arguments.as_ptr(),
                plan.arguments.as_ptr(),
                plan.environment.as_ptr(),
            )
        };
    }
    CANNOT_RUN
}

/// Starts a process that shares this one's memory, and returns its id. The caller
/// must outlive it, or wait until it has called exec.
fn start(
    body: extern "C" fn(*mut c_void) -> c_int,
    plan: &Plan,
    stack: &mut [MaybeUninit<u8>],
    flags: c_int,
) -> rustix::io::Result<i64> {
    let top = stack.as_mut_ptr_range().end.map_addr(|address| address & !0xf);
    let flags = flags | libc::CLONE_VM | libc::SIGCHLD;
    // SAFETY: nothing else uses `stack`, and `body` only reads the plan.
    checked(unsafe { libc::clone(body, top.cast(), flags, ptr::from_ref(plan).cast_mut().cast()) })
}

fn mask_signals(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `fill` initialises the set before it is read.
    unsafe {
        fill(signals.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, signals.as_ptr(), ptr::null_mut());
    }
}

fn close_from(first: u32) {
    // SAFETY: the callers never return to code that owns one of these descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) };
}
