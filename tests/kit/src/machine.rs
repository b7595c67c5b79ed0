//! Stands in for machines that allow less than this one, by having the kernel
//! really refuse the system calls that they refuse.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Machine {
    #[default]
    Unrestricted,
    /// As under Docker's default profile, or Ubuntu 24.04's.
    WithoutNamespaces,
    WithoutLandlock,
}

impl Machine {
    /// Runs `spawn` on a thread whose children inherit the restriction.
    pub(crate) fn spawn<T: Send>(self, spawn: impl FnOnce() -> T + Send) -> T {
        let restricted = || {
            self.restrict_this_thread();
            spawn()
        };
        std::thread::scope(|scope| scope.spawn(restricted).join().unwrap())
    }

    #[cfg(target_os = "linux")]
    fn restrict_this_thread(self) {
        use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
        let (call, errno) = match self {
            Self::Unrestricted => return,
            Self::WithoutNamespaces => (libc::SYS_unshare, libc::EPERM),
            Self::WithoutLandlock => (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
        };
        let (refusal, arch) =
            (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into().unwrap());
        let filter =
            SeccompFilter::new([(call, Vec::new())].into(), SeccompAction::Allow, refusal, arch);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    }

    #[cfg(not(target_os = "linux"))]
    fn restrict_this_thread(self) {
        assert_eq!(self, Self::Unrestricted, "only Linux can stand in for other machines");
    }
}
