//! A pseudo-terminal for the binary to run on.

use std::fs::File;
use std::io::Write;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::eventually;
use crate::process::Collector;

pub struct Terminal {
    pub(crate) keyboard: File,
    end: File,
    screen: Collector,
}

impl Terminal {
    pub fn open() -> Self {
        let keyboard = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        rustix::io::fcntl_setfd(&keyboard, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let name = pty::ptsname(&keyboard, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end = rustix::fs::open(name, flags, Mode::empty()).unwrap().into();
        Self { screen: Collector::of(keyboard.try_clone().ok()), keyboard, end }
    }

    pub(crate) fn end(&self) -> File {
        self.end.try_clone().unwrap()
    }

    pub fn types(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub fn echoes(&self) -> bool {
        rustix::termios::tcgetattr(&self.end)
            .unwrap()
            .local_modes
            .contains(rustix::termios::LocalModes::ECHO)
    }

    pub(crate) fn resize(&self, columns: u16, rows: u16) {
        let size =
            rustix::termios::Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&self.keyboard, size).unwrap();
    }

    pub(crate) fn bytes_from(&self, start: usize) -> Vec<u8> {
        self.screen.bytes.lock().unwrap()[start..].to_vec()
    }

    /// Every byte that has been written to it.
    pub fn output(&self) -> String {
        self.screen.text()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || self.output().contains(text));
    }
}
