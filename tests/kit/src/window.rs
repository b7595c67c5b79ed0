//! A terminal window: a pseudo-terminal, with Alacritty's emulator to show what a person would see.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::cell::Flags;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::Processor;

use crate::{PATIENCE, Terminal};

pub struct Window {
    pub terminal: Terminal,
    emulator: Mutex<Emulator>,
}

struct Emulator {
    term: Term<Replies>,
    parser: Processor,
    bytes_read: usize,
}

/// Answers a program's questions about the terminal.
struct Replies(std::fs::File);

impl EventListener for Replies {
    fn send_event(&self, event: Event) {
        if let Event::PtyWrite(reply) = event {
            std::io::Write::write_all(&mut &self.0, reply.as_bytes()).unwrap();
        }
    }
}

impl Window {
    pub fn open(columns: u16, rows: u16) -> Self {
        let terminal = Terminal::open();
        terminal.resize(columns, rows);
        let config = Config { kitty_keyboard: true, ..Config::default() };
        let replies = Replies(terminal.keyboard.try_clone().unwrap());
        let term = Term::new(config, &TermSize::new(columns.into(), rows.into()), replies);
        Self {
            terminal,
            emulator: Emulator { term, parser: Processor::new(), bytes_read: 0 }.into(),
        }
    }

    /// Makes this the command's controlling terminal, which sends it signals.
    // That can only be done between fork and exec.
    #[allow(unsafe_code)]
    pub fn host<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let end = || self.terminal.end();
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "xterm-256color");
        let lead = || {
            rustix::process::setsid()
                .and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))
        };
        // SAFETY: it makes two system calls and allocates nothing.
        unsafe { command.pre_exec(move || Ok(lead()?)) }
    }

    pub fn types(&self, keys: &str) {
        self.terminal.types(keys);
    }

    pub fn pastes(&self, text: &str) {
        self.types(&format!("\x1b[200~{text}\x1b[201~"));
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.emulator().term.resize(TermSize::new(columns.into(), rows.into()));
        self.terminal.resize(columns, rows);
    }

    /// What is in sight, row by row.
    pub fn screen(&self) -> String {
        let term = &self.emulator().term;
        let row = |line| {
            let row = term.bounds_to_string(
                Point::new(Line(line), Column(0)),
                Point::new(Line(line), term.last_column()),
            );
            row.trim_end().to_owned()
        };
        (0..=term.bottommost_line().0).map(row).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The scrollback and the screen, as they would be copied.
    pub fn everything(&self) -> String {
        let term = &self.emulator().term;
        let end = Point::new(term.bottommost_line(), term.last_column());
        let text = term.bounds_to_string(Point::new(term.topmost_line(), Column(0)), end);
        text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The text in sight that is in reverse video.
    pub fn reversed(&self) -> String {
        let term = &self.emulator().term;
        term.grid()
            .display_iter()
            .filter(|cell| cell.flags.contains(Flags::INVERSE))
            .map(|cell| cell.c)
            .collect()
    }

    /// The cursor's row and cell.
    pub fn cursor(&self) -> (usize, usize) {
        let point = self.emulator().term.grid().cursor.point;
        (point.line.0 as usize, point.column.0)
    }

    /// Whether every mode is as a shell expects it.
    pub fn is_pristine(&self) -> bool {
        *self.emulator().term.mode() == TermMode::default() && self.terminal.echoes()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(&format!("it shows {text:?}"), |window| window.screen().contains(text));
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            assert!(Instant::now() < deadline, "gave up waiting until {what}:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn emulator(&self) -> MutexGuard<'_, Emulator> {
        let mut emulator = self.emulator.lock().unwrap();
        let Emulator { term, parser, bytes_read } = &mut *emulator;
        let bytes = self.terminal.bytes_from(*bytes_read);
        *bytes_read += bytes.len();
        parser.advance(term, &bytes);
        emulator
    }
}
