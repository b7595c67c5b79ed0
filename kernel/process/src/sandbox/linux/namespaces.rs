//! The namespace tier.
//!
//! A session's commands share one user, network and IPC namespace, and start from
//! one set of mounts. Open descriptors keep those alive, so no process has to. Each
//! command adds a mount and a PID namespace of its own.
//!
//! The PID namespace is the command's own so that stopping one job also ends its `setsid` children.

use std::ffi::CStr;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use clat_permission::Confinement;
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, move_into_link_name_space};

use super::init::SentRuleset;
use super::launcher::{Launcher, Spare};
use super::layers::{Layers, Mounted};
use super::relay::{Network, Relay};
use super::seccomp::{Filters, Sockets, without_mounting};
use super::steps::{Steps, c_path};
use super::supervisor::{self, SessionSockets, Supervised};
use super::{filter_calls, mounts, restrict, ruleset, socket_shortfall, sys};
use crate::attempts::{Attempts, Counters};
use crate::restore::Backup;
use crate::sandbox::caches::Caches;
use crate::sandbox::covers::Covers;
use crate::sandbox::layout::Layout;
use crate::sandbox::{Backend, Tripwires};
use crate::shell::{self, Shell};
use crate::tree::Tree;
use crate::watch::Watch;

const SHARED: UnshareFlags =
    UnshareFlags::NEWNS.union(UnshareFlags::NEWNET).union(UnshareFlags::NEWIPC);

pub(super) struct Session {
    /// By their names in `/proc`, in the order to enter them.
    namespaces: Vec<(&'static str, Arc<OwnedFd>)>,
    devices: Arc<OwnedFd>,
    /// The latest covers, and how many have been made.
    covers: Mutex<Option<Arc<Covers>>>,
    covers_made: AtomicU64,
    layers: Vec<Mounted>,
    sockets: SessionSockets,
    counters: Option<Arc<Counters>>,
    /// Started for the first command that may connect.
    relay: Mutex<Option<Arc<Relay>>>,
    filters: Filters,
    /// For the next command with no network, so that it does not wait for its processes.
    spare: Arc<Spare>,
}

impl Session {
    pub(super) fn create(caches: &Caches) -> io::Result<Self> {
        let (mut layers, mut steps) = (Layers::find(caches), Steps::default());
        let is_copy = !layers.to_join.is_empty();
        for namespace in layers.to_join.drain(..) {
            steps.add("join another session", move || {
                move_into_link_name_space(namespace.as_fd(), None)
            });
        }
        let maps = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
        steps.add("create namespaces", move || {
            // Root needs no user namespace, and in one it could not write to other users' files.
            sys::unshare(SHARED).or_else(|_| {
                sys::unshare(SHARED | UnshareFlags::NEWUSER)?;
                write(c"/proc/self/setgroups", "deny")?;
                write(c"/proc/self/uid_map", &maps[0])?;
                write(c"/proc/self/gid_map", &maps[1])
            })
        });
        steps.add("raise the loopback", sys::raise_loopback);
        mounts::for_session(&layers.to_mount, is_copy, &mut steps)?;

        // A shell that waits on its input holds the namespaces until they are opened.
        let (mut said, errors) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(errors);
        steps.run_before_exec(&mut command);
        let spawned = command.spawn();
        drop(command);
        let mut holder = spawned.map_err(|error| {
            let mut step = String::new();
            let _ = said.read_to_string(&mut step);
            let step =
                step.trim_start_matches("sandbox: ").split(" (os").next().unwrap_or_default();
            io::Error::other(format!("{step}: {error}"))
        })?;
        let session = Self::open(Path::new(&format!("/proc/{}", holder.id())), &caches.existing());
        holder.wait()?;
        let session = session?;
        layers.offer(&session.namespaces)?;
        Ok(session)
    }

    fn open(holder: &Path, caches: &[&Path]) -> io::Result<Self> {
        let mut namespaces = Vec::new();
        for name in ["user", "ipc", "net", "mnt"] {
            let theirs = std::fs::File::open(holder.join("ns").join(name))?;
            if theirs.metadata()?.ino() != Path::new("/proc/self/ns").join(name).metadata()?.ino() {
                namespaces.push((name, Arc::new(theirs.into())));
            }
        }
        let inside = |path: &Path| {
            let path = holder.join("root").join(path.strip_prefix("/").unwrap_or(path));
            rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        };
        let mounted = |cache: &&Path| Mounted::over(cache, inside(cache).ok()?);
        let layers = caches.iter().filter_map(mounted).collect();
        Ok(Self {
            namespaces,
            devices: inside(Path::new("/dev"))?.into(),
            covers: Mutex::default(),
            covers_made: AtomicU64::new(0),
            layers,
            sockets: Arc::default(),
            counters: Counters::of(holder).ok().map(Arc::new),
            relay: Mutex::default(),
            filters: Filters::new()?,
            spare: Arc::default(),
        })
    }

    /// No two jobs share them, as each has to have its own tripwires.
    fn covers(&self, confinement: &Confinement) -> io::Result<Arc<Covers>> {
        let (layout, mut latest) = (Layout::of(confinement), self.covers.lock());
        let will_do = |covers: &&Arc<Covers>| {
            Arc::strong_count(covers) == 1 && covers.layout == layout && covers.is_untouched()
        };
        if let Some(covers) = latest.as_ref().filter(will_do) {
            return Ok(Arc::clone(covers));
        }
        let name = format!(".covers/{}", self.covers_made.fetch_add(1, Ordering::Relaxed));
        let covers = Covers::make(layout, Arc::clone(&self.devices), &name)?;
        Ok(Arc::clone(latest.insert(covers.into())))
    }

    /// None where a command's calls cannot be supervised.
    fn relay(&self) -> io::Result<Option<Arc<Relay>>> {
        let mut relay = self.relay.lock();
        if relay.is_none() && supervisor::is_available() {
            let needed = self.namespaces.iter().filter(|(name, _)| ["user", "net"].contains(name));
            let network = Network::new(needed.map(|(_, it)| Arc::clone(it)).collect());
            *relay = Some(Relay::start(network, &self.devices)?);
        }
        Ok(relay.clone())
    }

    fn launcher(&self, network: bool) -> io::Result<Launcher> {
        let mut enter = Steps::default();
        for (name, namespace) in
            self.namespaces.iter().filter(|(name, _)| !(network && *name == "net"))
        {
            let namespace = Arc::clone(namespace);
            enter.add(format!("enter the {name} namespace"), move || {
                move_into_link_name_space(namespace.as_fd(), None)
            });
        }
        let mut inherit = Steps::default();
        filter_calls(&mut inherit, self.filters.get(Sockets::Internet));
        Launcher::start(
            inherit,
            enter,
            if network { Weak::new() } else { Arc::downgrade(&self.spare) },
        )
    }
}

impl Backend for Session {
    fn spawn(&self, mut shell: Shell, mut confinement: Confinement) -> io::Result<(Tree, Watch)> {
        ruleset::check_sockets(&confinement)?;
        let private = self.layers.iter().map(|layer| &layer.folder).chain([&*self.devices]);
        let ruleset =
            ruleset::is_usable().then(|| ruleset::for_namespace(&confinement, &shell, private));
        let ruleset = ruleset.transpose()?;
        let layered = self.layered();
        for folder in layered.iter().copied().chain([Path::new("/dev/shm")]) {
            confinement.allow_writes_to_layer(folder);
        }

        let covers = self.covers(&confinement)?;
        let mut confine = Steps::default();
        confine.add("be the first to go when memory runs out", || {
            crate::memory::volunteer();
            Ok(())
        });
        for layer in layered {
            mounts::refresh(layer, &mut confine)?;
        }
        confine.append(mounts::for_command(&confinement, &covers)?);
        let relay =
            if shell.connections.is_open() { self.relay()? } else { self.relay.lock().clone() };
        let relayed =
            relay.as_ref().filter(|_| shell.connections.is_open() && !confinement.network);
        let is_relayed = relayed.is_some();
        if let Some(relay) = relayed {
            relay.prepare(&mut shell, &mut confine)?;
        }
        let (folder, is_terminal) = (c_path(&shell.folder)?, shell.is_terminal);
        confine.add("enter the working folder", move || rustix::process::chdir(&*folder));
        confine.add("start a session", move || shell::lead_session(is_terminal));
        if ruleset.is_none() {
            filter_calls(&mut confine, without_mounting()?);
        }
        restrict(&mut confine, ruleset.as_ref().map(|_| SentRuleset));

        let spare = self.spare.lock().take_if(|_| !confinement.network);
        let launcher = spare
            .filter(Launcher::is_alive)
            .map_or_else(|| self.launcher(confinement.network), Ok)?;
        let tripwires = Arc::new(Tripwires::of(covers));
        let attempts = self.counters.as_ref().map(Attempts::from_now);
        let backup = Backup::of(confinement.guards.removable.iter());
        let job = Supervised::new(
            &confinement,
            Arc::clone(&shell.connections),
            relay,
            Arc::clone(&self.sockets),
        );
        let tree =
            launcher.launch(shell, ruleset.as_ref(), confine, job, Arc::clone(&tripwires))?;
        let mut watch = Watch::new(confinement, Some(tripwires), backup);
        (watch.attempts, watch.is_relayed) = (attempts, is_relayed);
        Ok((tree, watch))
    }

    fn shortfalls(&self) -> Vec<String> {
        let unsupervised = "CLAT cannot supervise a command's system calls here, so no connection \
            is relayed, no port is published, and git's configuration is read-only.";
        let unsupervised = (!supervisor::is_available()).then(|| unsupervised.into());
        unsupervised.into_iter().chain(socket_shortfall()).collect()
    }

    fn layered(&self) -> Vec<&Path> {
        self.layers.iter().filter_map(Mounted::cache).collect()
    }
}

fn write(path: &CStr, text: &str) -> rustix::io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes()).map(drop)
}
