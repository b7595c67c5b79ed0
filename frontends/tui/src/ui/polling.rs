//! What changes with no event is asked for again while it is on screen: jobs, and other sessions.

use std::time::Duration;

use clat_protocol::View;

use super::Ui;

const EVERY: Duration = Duration::from_secs(1);

impl Ui {
    pub(super) fn poll(&mut self) {
        let has_jobs = self.status.as_ref().is_some_and(|status| !status.jobs.is_empty());
        let line = self.dialogs.live_picker().and_then(|picker| picker.refresh.clone());
        if self.is_polling || (!has_jobs && line.is_none()) {
            return;
        }
        self.is_polling = true;
        let ask_again = async move |place: super::Place| {
            tokio::time::sleep(EVERY).await;
            match line {
                Some(line) => place.client.run(&line).await.map(|outcome| outcome.views),
                None => Ok(Vec::new()),
            }
        };
        self.call(ask_again, move |ui, views| {
            ui.is_polling = false;
            if has_jobs {
                ui.refresh();
            }
            let view = views.ok().and_then(|mut views| views.pop());
            if let (Some(View::Table { rows, .. }), Some(picker)) = (view, ui.dialogs.live_picker())
            {
                picker.set_rows(rows);
            }
        });
    }
}
