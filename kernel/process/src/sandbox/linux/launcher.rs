//! CLAT's side of a command's processes: starting them, giving the order, outlasting them.

use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock, Weak};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::sync::oneshot;

use super::child::{mask_signals, signal_set};
use super::init::{ORDER_SPACE, Order, Plan, STACK_BYTES, Strings, keep, start};
use super::steps::Steps;
use super::supervisor::{Supervised, Supervisor};
use crate::sandbox::Tripwires;
use crate::shell::Shell;
use crate::tree::{Root, Tree};

/// The processes of one command, ready to run it. Dropping it ends them.
pub(super) struct Launcher {
    plan: Arc<Plan>,
    orders: UnixStream,
    init: UnixStream,
    gone: oneshot::Receiver<()>,
    keeper: Root,
    /// That of its thread, which has one command at a time.
    supervisor: Supervisor,
}

pub(super) type Spare = parking_lot::Mutex<Option<Launcher>>;

/// The thread's side of a launcher.
struct Vigil {
    plan: Arc<Plan>,
    lent: [OwnedFd; 3],
    lifeline: io::PipeReader,
    keeper: Root,
    _ended: oneshot::Sender<()>,
}

impl Launcher {
    /// A new thread takes the `inherit` steps once, and each keeper the `enter` steps. When a
    /// command has ended, its thread readies another launcher if there is room in `spare`.
    pub(super) fn start(inherit: Steps, enter: Steps, spare: Weak<Spare>) -> io::Result<Self> {
        let enter = Arc::new(enter);
        let supervisor = Supervisor::new()?;
        let (launcher, mut vigil) = Self::pair(&enter, &supervisor)?;
        std::thread::Builder::new().name("clat-sandbox".into()).spawn(move || {
            // The handlers are CLAT's. They must run neither in these processes, nor on this
            // thread while they use its errno.
            mask_signals(&signal_set(libc::sigfillset));
            if inherit.run().is_err() {
                tracing::error!("the sandbox's thread could not be confined");
                return None;
            }
            if super::supervisor::is_available() {
                let started = supervisor.adopt_this_thread();
                started.inspect_err(|error| tracing::error!(%error, "no supervisor")).ok()?;
            }
            while vigil.keep() {
                supervisor.assign(None);
                let (next, spare) = (Self::pair(&enter, &supervisor).ok()?, spare.upgrade()?);
                let mut spare = spare.lock();
                if spare.is_some() {
                    break;
                }
                (*spare, vigil) = (Some(next.0), next.1);
            }
            Some(())
        })?;
        Ok(launcher)
    }

    fn pair(enter: &Arc<Steps>, supervisor: &Supervisor) -> io::Result<(Self, Vigil)> {
        let ((init, clat), (orders, inbox)) = (UnixStream::pair()?, UnixStream::pair()?);
        let ((lifeline, held), (ended, gone)) = (io::pipe()?, oneshot::channel());
        let lent: [OwnedFd; 3] = [clat.into(), held.into(), inbox.into()];
        let descriptors = lent.each_ref().map(AsRawFd::as_raw_fd);
        let plan = Arc::new(Plan { enter: Arc::clone(enter), descriptors, order: OnceLock::new() });
        let keeper = Root::default();
        Ok((
            Self {
                plan: Arc::clone(&plan),
                orders,
                init,
                gone,
                keeper: Arc::clone(&keeper),
                supervisor: supervisor.clone(),
            },
            Vigil { plan, lent, lifeline, keeper, _ended: ended },
        ))
    }

    /// False if its processes have failed or been killed.
    pub(super) fn is_alive(&self) -> bool {
        let now = rustix::event::Timespec { tv_sec: 0, tv_nsec: 0 };
        poll(&mut [PollFd::new(&self.orders, PollFlags::IN)], Some(&now)) == Ok(0)
    }

    /// The shell takes the `confine` steps, and then runs the command.
    pub(super) fn launch(
        self,
        shell: Shell,
        ruleset: Option<&OwnedFd>,
        confine: Steps,
        job: Supervised,
        covers: Arc<Tripwires>,
    ) -> io::Result<Tree> {
        let environment = shell
            .environment
            .iter()
            .map(|(name, value)| [name.as_os_str(), value].join("=".as_ref()));
        let (arguments, environment) =
            (Strings::new(shell.arguments.into_iter())?, Strings::new(environment)?);
        self.supervisor.assign(Some(job));
        self.plan.order.get_or_init(|| Order { arguments, environment, confine });

        let input =
            shell.input.map_or_else(|| std::fs::File::open("/dev/null").map(Into::into), Ok)?;
        // An order always has four, and without Landlock no step uses the first.
        let ruleset = ruleset.unwrap_or(&input);
        let (sent, mut space) = (
            [ruleset, &input, &shell.output, shell.errors.as_ref().unwrap_or(&shell.output)]
                .map(AsFd::as_fd),
            [MaybeUninit::uninit(); ORDER_SPACE],
        );
        let mut message = SendAncillaryBuffer::new(&mut space);
        message.push(SendAncillaryMessage::ScmRights(&sent));
        if let Err(errno) =
            sendmsg(&self.orders, &[IoSlice::new(&[0])], &mut message, SendFlags::NOSIGNAL)
        {
            // A step that fails says so there.
            let said = io::read_to_string(self.orders).unwrap_or_default();
            return Err(io::Error::other(format!(
                "the sandbox did not start: {errno} {}",
                said.trim()
            )));
        }
        self.init.set_nonblocking(true)?;
        Ok(Tree::Namespace {
            gone: Some(self.gone),
            init: tokio::net::UnixStream::from_std(self.init)?,
            keeper: self.keeper,
            _covers: covers,
        })
    }
}

impl Vigil {
    /// Starts the processes and waits until they are gone. Returns whether they had a command.
    fn keep(mut self) -> bool {
        let mut stack = [MaybeUninit::uninit(); 2 * STACK_BYTES];
        let keeper = start(keep, &self.plan, &mut stack, 0);
        drop(self.lent);
        if let Some(keeper) = keeper.ok().and_then(|id| Pid::from_raw(id as i32)) {
            self.keeper.get_or_init(|| keeper);
            let _ = waitpid(Some(keeper), WaitOptions::empty());
            // Someone may have killed the keeper alone.
            let _ = self.lifeline.read_to_end(&mut Vec::new());
        }
        self.plan.order.get().is_some()
    }
}
