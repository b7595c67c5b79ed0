//! The seam between [`Confinement`] and each platform's way of enforcing it.
//!
//! The tier is found by trying each, best first, with a real command.

mod caches;
mod covers;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod remembered;
mod seatbelt;
mod tripwires;

use std::io;
use std::path::Path;

use clat_permission::{Access, Confinement, Stdio};
use clat_protocol::Tier;
use tokio::io::AsyncReadExt;

use self::caches::Caches;
pub use self::caches::cached_bytes;
pub(crate) use self::caches::clean_caches;
pub(crate) use self::remembered::remembered_tier;
pub use self::seatbelt::SeatbeltProfile;
pub(crate) use self::tripwires::Tripwires;
use crate::shell::Shell;
use crate::tree::Tree;
use crate::watch::Watch;
use crate::{Ending, Settings};

/// What trying the tiers showed.
#[derive(Clone, Debug)]
pub struct Probe {
    pub tier: Tier,
    /// Why the better tiers failed, and what this one lacks here.
    pub problems: Vec<String>,
    pub remedy: Option<String>,
}

trait Backend: Send + Sync {
    fn spawn(&self, shell: Shell, confinement: Confinement) -> io::Result<(Tree, Watch)>;

    /// What it cannot do on this machine, in sentences.
    fn shortfalls(&self) -> Vec<String> {
        Vec::new()
    }

    /// The cache folders where writes go to a private layer.
    fn layered(&self) -> Vec<&Path> {
        Vec::new()
    }
}

type SetUp = fn(&Caches) -> io::Result<Box<dyn Backend>>;

/// Each tier, how to set it up, and what to do if that fails.
#[cfg(target_os = "linux")]
const TIERS: &[(Tier, SetUp, &str)] = &[
    (
        Tier::Namespaces,
        linux::namespaces,
        "Use Linux 5.12 or later, and allow user namespaces: raise user.max_user_namespaces, or in \
         a container allow unshare and mount.",
    ),
    (
        Tier::Landlock,
        linux::landlock,
        "Use Linux 6.2 or later, with landlock in the kernel's lsm= list.",
    ),
];
#[cfg(not(target_os = "linux"))]
const TIERS: &[(Tier, SetUp, &str)] =
    &[(Tier::Seatbelt, seatbelt::set_up, "Run CLAT outside any other sandbox.")];

pub(crate) struct Sandbox {
    pub(crate) probe: Probe,
    backend: Option<Box<dyn Backend>>,
    caches: Caches,
}

impl Probe {
    /// Writes nothing. It must be called on a thread of a runtime that may block.
    pub fn run() -> Self {
        Sandbox::without_caches().probe
    }
}

impl Sandbox {
    pub(crate) fn for_session(settings: &Settings) -> Self {
        let caches = Caches::claim(settings).unwrap_or_else(|error| {
            tracing::warn!(%error, "the caches stay read-only");
            Caches::default()
        });
        Self::best(caches)
    }

    pub(crate) fn without_caches() -> Self {
        Self::best(Caches::default())
    }

    fn best(caches: Caches) -> Self {
        let mut probe = Probe { tier: Tier::None, problems: Vec::new(), remedy: None };
        for &(tier, set_up, remedy) in TIERS {
            match set_up(&caches).and_then(|backend| try_out(&*backend).map(|()| backend)) {
                Ok(backend) => {
                    probe.problems.extend(backend.shortfalls());
                    return Self { probe: Probe { tier, ..probe }, backend: Some(backend), caches };
                }
                Err(error) => {
                    tracing::info!(%tier, %error, "a sandbox tier is not available");
                    probe.problems.push(format!("Tried {tier}: {error}"));
                    probe.remedy = crate::apparmor::remedy().or(Some(remedy.into()));
                }
            }
        }
        Self { probe, backend: None, caches }
    }

    pub(crate) fn measure_caches(&self) {
        self.caches.measure();
    }

    pub(crate) fn spawn_server(
        &self,
        mut shell: Shell,
        mut confinement: Confinement,
    ) -> io::Result<Tree> {
        self.caches.provide_build_folder(&mut shell, &mut confinement);
        Ok(self.spawn(shell, confinement)?.0)
    }

    pub(crate) fn spawn(
        &self,
        mut shell: Shell,
        mut confinement: Confinement,
    ) -> io::Result<(Tree, Watch)> {
        let backend =
            self.backend.as_ref().ok_or_else(|| io::Error::other("there is no sandbox"))?;
        self.caches.provide(&backend.layered(), &mut shell, &mut confinement);
        let copies = match self.probe.tier {
            Tier::Namespaces => None,
            _ => Some(self.caches.provide_settings(&mut shell, &mut confinement)?),
        };
        let temporary = || std::env::temp_dir().canonicalize().unwrap_or_default();
        let needs_own_temporary = match self.probe.tier {
            Tier::Landlock => !confinement.without_exceptions().access(&temporary()).is_writable(),
            // The user's sockets are in the usual one, so a command's own need another.
            tier => tier == Tier::Seatbelt,
        };
        if needs_own_temporary {
            self.caches.provide_temporary_folder(&mut shell, &mut confinement);
        }
        let (tree, mut watch) = backend.spawn(shell, confinement)?;
        watch.tripwires = watch.tripwires.or(copies.map(Into::into));
        Ok((tree, watch))
    }
}

/// Runs a command that can succeed only if it is confined.
fn try_out(backend: &dyn Backend) -> io::Result<()> {
    let hidden = Path::new("/etc/passwd").canonicalize()?;
    let script = "! { true </etc/passwd; } 2>/dev/null";
    let (mut shell, mut streams) = Shell::new(script, Path::new("/"), Stdio::NoInput, &[])?;
    shell.environment.clear();
    let paths = [(hidden, Access::Hidden)].into();
    let (mut tree, _) = backend.spawn(shell, Confinement { paths, ..Confinement::default() })?;
    tokio::runtime::Handle::current().block_on(async {
        let mut said = String::new();
        streams.output.read_to_string(&mut said).await?;
        match tree.shell_exit().await.0 {
            Ending::Exited(0) => Ok(()),
            _ if said.is_empty() => Err(io::Error::other("a trial command was not confined")),
            _ => Err(io::Error::other(said.trim().to_owned())),
        }
    })
}
