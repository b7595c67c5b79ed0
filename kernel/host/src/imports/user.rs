//! The `user` import.

use clat_protocol::{Effect, Form};

use super::{ACTING, Imports, Phase, parse};
use crate::bindings::{Error, user};

const MAX_WARNING_BYTES: usize = 2000;

impl user::Host for Imports {
    fn ask(&mut self, form: String) -> Result<Option<Vec<String>>, Error> {
        self.only_in(&[Phase::Call, Phase::Command], "ask the user")?;
        let form: Form = parse("The form", &form)?;
        self.with_services(async |external| external.ask(form).await)
    }

    fn show(&mut self, view: String) -> Result<(), Error> {
        self.check_effect(Effect::SessionWrite)?;
        self.only_in(&ACTING, "show a view")?;
        self.services.session.show(parse("The view", &view)?);
        Ok(())
    }

    fn warn(&mut self, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_WARNING_BYTES));
        self.services.session.warn(message);
    }
}
