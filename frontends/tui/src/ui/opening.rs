//! Coming and going: the port's opening, a session's history, and the last words.

use clat_protocol::{HistoryEntry, Port, PortError};

use super::Ui;
use crate::composer::Draft;
use crate::draw::Panel;
use crate::pager::Pager;
use crate::terminal::Terminal;
use crate::transcript::{Cell, Tone, history};
use crate::{Ending, Start, help};

/// This many of a resumed session's messages are printed. The pager has the rest.
const PRINTED_MESSAGES: usize = 50;
const PAGE_MESSAGES: usize = 200;

impl Ui {
    pub(super) fn begin(&mut self, start: Start) {
        let Start { folder, prompt, images, command, .. } = start;
        let in_home = std::env::home_dir()
            .and_then(|home| Some(format!("~/{}", folder.strip_prefix(home).ok()?.display())));
        self.transcript
            .add(Cell::Banner { folder: in_home.unwrap_or(folder.display().to_string()) });
        self.composer.commands = help::catalogue(&[]);
        self.call(
            async |port| port.open().await,
            |ui, opened| match opened {
                Err(error) => ui.ending = Some(Ending::Failure(error.0)),
                Ok(false) => ui.ending = Some(Ending::Quit),
                Ok(true) => {
                    ui.work.is_open = true;
                    ui.load_session();
                    ui.ask(
                        async |port| port.past_inputs().await,
                        |ui, inputs| ui.composer.recall.add_older(inputs),
                    );
                    command.into_iter().for_each(|line| ui.run_command(line));
                    ui.attach_then(images, |ui, is_whole| {
                        let Some(text) = prompt else { return };
                        let images = std::mem::take(&mut ui.composer.images);
                        let draft = Draft { text, images, awaits_images: false };
                        if is_whole { ui.held.insert(0, draft) } else { ui.restore(draft) }
                    });
                }
            },
        );
    }

    pub(super) fn load_session(&mut self) {
        self.work.loads += 1;
        self.refresh();
        self.call(
            async |port| port.history(None, PRINTED_MESSAGES).await,
            |ui, page| {
                ui.work.loads -= 1;
                let Ok(page) = page.inspect_err(|error| ui.fail(&error.0)) else { return };
                ui.transcript.older_than =
                    page.events.first().map(|entry| entry.seq).filter(|_| page.has_more);
                if page.has_more {
                    ui.transcript.mention("Earlier messages are in the pager (Ctrl+O).");
                }
                history::cells(page.events).into_iter().for_each(|cell| ui.transcript.add(cell));
                if !ui.after_history.is_empty() {
                    ui.transcript.add(Cell::Views(std::mem::take(&mut ui.after_history)));
                }
            },
        );
    }

    pub(super) fn open_pager(&mut self, searches: bool) {
        let Some(before) = self.transcript.older_than.take() else {
            self.pager = Pager::open(self.transcript.snapshot(), Terminal::size(), searches);
            return self.dialogs.hide();
        };
        self.ask(
            async move |port| all_before(port, before).await,
            move |ui, older| {
                ui.transcript.cells.splice(..0, history::cells(older).into_iter().map(Into::into));
                ui.open_pager(searches);
            },
        );
    }

    /// Leaves all that was said in the scrollback, with what was typed and not sent.
    pub(crate) fn leave(mut self) {
        self.transcript.end_run();
        let sent: Vec<_> = self.sent.iter().map(|draft| draft.text.clone()).collect();
        self.restore_unsent(&sent);
        if !self.composer.text().trim().is_empty() {
            self.transcript.note(Tone::Quiet, format!("Not sent: {}", self.composer.text()));
        }
        if let Some(session) =
            self.status.map(|status| status.session).filter(|session| session.turns > 0)
        {
            let usage = if session.usage.total() > 0 {
                format!("{}\n", session.usage)
            } else {
                String::new()
            };
            self.transcript.note(
                Tone::Quiet,
                format!("{usage}To go on: {} --resume {}", self.program, session.short_id()),
            );
        }
        let size = Terminal::size();
        // The terminal may be gone, and then there is nobody to tell.
        let _ =
            self.terminal.draw(&self.transcript.take_finished(size.width), &Panel::default(), size);
    }
}

async fn all_before(port: &dyn Port, seq: u64) -> Result<Vec<HistoryEntry>, PortError> {
    let (mut pages, mut before) = (Vec::new(), Some(seq));
    while before.is_some() {
        let page = port.history(before, PAGE_MESSAGES).await?;
        before = page.events.first().map(|entry| entry.seq).filter(|_| page.has_more);
        pages.push(page.events);
    }
    Ok(pages.into_iter().rev().flatten().collect())
}
