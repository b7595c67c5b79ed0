//! What a person is asked and told before the first session opens.

use std::sync::Arc;

use clat_profiles::{ModelBook, ProfileError, Route};
use clat_protocol::{Account, Choice, Error, Events, Feed, Form, Profile, Questions, RunEvent};

use crate::forms::Forms;
use crate::model_setup::ModelSetup;

pub struct Startup {
    feed: Arc<Feed>,
    pub questions: Questions,
}

/// The question of trust, with no field.
pub fn trust_question(project: &str, account: &Account) -> Form {
    let mut text = format!(
        "{project}\n\nCLAT will read the files here, send them to your model, and run commands in a \
         sandbox. A project's files can try to give the model orders."
    );
    if !account.0.is_empty() {
        text +=
            &format!("\n\n{}\n`clat doctor` says more about each.", account.summary().join("\n"));
    }
    Form::new("Do you trust this folder?", text)
}

impl Startup {
    /// The frontend draws the events, and answers the forms among them.
    pub fn new() -> (Self, Events) {
        let feed = Arc::new(Feed::new(0));
        let (_, events) = feed.attach();
        (Self { questions: Questions::new(Arc::clone(&feed)), feed }, events)
    }

    pub fn remark(&self, message: String) {
        self.feed.send(RunEvent::Remark { message }, None);
    }

    pub fn warn(&self, message: String) {
        self.feed.send(RunEvent::Notice { message }, None);
    }

    pub async fn ask_for_trust(&self, project: &str, account: &Account) -> Result<bool, Error> {
        let choices = [Choice::new("yes", "Yes, and remember it"), Choice::new("no", "No, quit")];
        let answer =
            Forms::AtStartup(&self.questions).choose(trust_question(project, account), choices);
        Ok(answer.await?.is_some_and(|value| value == "yes"))
    }

    /// The model to start with, which the user sets up if there is none. None if they give up.
    pub async fn choose_model(
        &self,
        book: &ModelBook,
        choice: Option<&str>,
        changes: Profile,
    ) -> Result<Option<Route>, Error> {
        let setup = ModelSetup::new(book, Forms::AtStartup(&self.questions));
        let chosen = match book.route(choice, changes.clone()) {
            Err(ProfileError::NoModel) => setup.add().await?,
            Err(ProfileError::NoActiveProfile { .. }) => setup.pick_or_add().await?,
            Err(ProfileError::NoKey { name, .. }) => setup.change(&name).await?,
            route => return Ok(Some(route?)),
        };
        let Some(chosen) = chosen else { return Ok(None) };
        if let Some(report) = chosen.report {
            self.remark(report);
        }
        book.activate(&chosen.name)?;
        Ok(Some(book.route(Some(&chosen.name), changes)?))
    }
}
