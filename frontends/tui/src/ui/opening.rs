//! Coming to a session: the first one, and each one's history.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use clat_commands::{Client, Startup};
use clat_protocol::{Error, Events, HistoryEntry, SessionHandle, Snapshot};

use super::{Place, Ui, Work};
use crate::composer::Draft;
use crate::pager::Pager;
use crate::terminal::Terminal;
use crate::transcript::{Cell, history};
use crate::{Ending, Opened, Start, help};

/// This many of a resumed session's messages are printed. The pager has the rest.
const PRINTED_MESSAGES: usize = 50;
const PAGE_MESSAGES: usize = 200;

impl Ui {
    pub(crate) fn begin(
        &mut self,
        open: impl AsyncFnOnce(&Startup) -> Result<Option<Opened>, Error> + 'static,
        start: Start,
    ) {
        let folder = &start.folder;
        let in_home = std::env::home_dir()
            .and_then(|home| Some(format!("~/{}", folder.strip_prefix(home).ok()?.display())));
        self.transcript
            .add(Cell::Banner { folder: in_home.unwrap_or(folder.display().to_string()) });
        self.composer.commands = help::catalogue(&[]);
        let startup = Rc::clone(&self.startup);
        self.spawn(async move { open(&startup).await }, |ui, opened| {
            if let Err(error) = ui.take_last_events() {
                return ui.ending = Some(Ending::Failure(error.to_string()));
            }
            match opened {
                Err(error) => ui.ending = Some(Ending::Failure(error.message)),
                Ok(None) => ui.ending = Some(Ending::Quit),
                Ok(Some(opened)) => ui.enter(opened, start),
            }
        });
    }

    fn enter(&mut self, Opened { client, inputs, can_detach }: Opened, start: Start) {
        self.can_detach = can_detach;
        let Start { prompt, images, command, .. } = start;
        self.load_session(client.into());
        if let Some(inputs) = inputs.clone() {
            self.ask(
                async |_| inputs.load().await,
                |ui, older| ui.composer.recall.add_older(older),
            );
        }
        self.inputs = inputs;
        if let Some(line) = command {
            self.run_command(line);
        }
        self.attach_then(images, |ui, is_whole| {
            let Some(text) = prompt else { return };
            let images = std::mem::take(&mut ui.composer.images);
            let draft = Draft { text, images, awaits_images: false };
            if is_whole { ui.held.insert(0, draft) } else { ui.restore(draft) }
        });
    }

    /// Shows the session that a command has selected. The one that is left keeps its run, its
    /// queue and its questions.
    pub(super) fn follow_selection(&mut self) {
        let Some(Place { client, session }) = self.place.clone() else { return };
        if Arc::ptr_eq(&client.session(), &session) {
            return;
        }
        if self.work.run.is_some() {
            // They were meant to follow that run.
            self.restore_held();
        }
        self.transcript.clear();
        self.dialogs.clear();
        self.review = None;
        self.comments.clear();
        self.sent.clear();
        self.queue.clear();
        let Work { loads, commands, is_reclaiming, .. } = std::mem::take(&mut self.work);
        self.work = Work { loads, commands, is_reclaiming, ..Work::default() };
        self.load_session(client);
        self.drop_images_left_in(session);
    }

    fn load_session(&mut self, client: Arc<Client>) {
        let session = client.session();
        self.place = Some(Place { client, session: Arc::clone(&session) });
        self.events = None;
        self.work.loads += 1;
        self.refresh();
        self.call(
            async |place| place.session.attach(PRINTED_MESSAGES).await,
            move |ui, attached| {
                ui.work.loads -= 1;
                if ui.place.as_ref().is_some_and(|place| place.session.id() != session.id()) {
                    return;
                }
                let shown = attached.map_err(io::Error::other).and_then(|it| ui.show_session(it));
                if let Err(error) = shown {
                    ui.ending = Some(Ending::Failure(error.to_string()));
                }
            },
        );
    }

    fn show_session(&mut self, (mut snapshot, events): (Snapshot, Events)) -> io::Result<()> {
        let page = std::mem::take(&mut snapshot.history);
        self.transcript.older_than =
            page.events.first().map(|entry| entry.seq).filter(|_| page.has_more);
        if page.has_more {
            self.transcript.mention("Earlier messages are in the pager (Ctrl+O).");
        }
        for cell in history::cells(page.events) {
            self.transcript.add(cell);
        }
        self.transcript.end_lookups();
        if !self.after_history.is_empty() {
            self.transcript.add(Cell::Views(std::mem::take(&mut self.after_history)));
        }
        self.events = Some(events);
        snapshot.catch_up().into_iter().try_for_each(|event| self.event(event))
    }

    fn take_last_events(&mut self) -> io::Result<()> {
        while let Some(event) = self.events.as_mut().and_then(Events::next_ready) {
            self.event(event)?;
        }
        Ok(())
    }

    pub(super) fn open_pager(&mut self, searches: bool) {
        let Some(before) = self.transcript.older_than else {
            self.pager = Pager::open(self.transcript.snapshot(), Terminal::size(), searches);
            return self.dialogs.hide();
        };
        self.ask(
            async move |place| all_before(&*place.session, before).await,
            move |ui, older| {
                // A second key or a switch may have come meanwhile.
                if ui.transcript.older_than != Some(before) {
                    return;
                }
                ui.transcript.older_than = None;
                let cells = &mut ui.transcript.cells;
                let has_banner =
                    cells.first().is_some_and(|it| matches!(**it, Cell::Banner { .. }));
                let at = usize::from(has_banner);
                cells.splice(at..at, history::cells(older).into_iter().map(Into::into));
                ui.open_pager(searches);
            },
        );
    }
}

async fn all_before(session: &dyn SessionHandle, seq: u64) -> Result<Vec<HistoryEntry>, Error> {
    let (mut pages, mut before) = (Vec::new(), Some(seq));
    while before.is_some() {
        let page = session.history(before, PAGE_MESSAGES).await?;
        before = page.events.first().map(|entry| entry.seq).filter(|_| page.has_more);
        pages.push(page.events);
    }
    Ok(pages.into_iter().rev().flatten().collect())
}
