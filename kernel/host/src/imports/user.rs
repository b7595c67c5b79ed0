//! The `user` import.

use clat_protocol::{Effect, FieldKind, Form};

use super::{Imports, Phase, parse};
use crate::bindings::{Error, user};

const MAX_FIELDS: usize = 16;
const MAX_WARNING_BYTES: usize = 2000;

impl user::Host for Imports {
    fn ask(&mut self, form: String) -> Result<Option<Vec<String>>, Error> {
        self.only_in(&[Phase::Call, Phase::Command], "ask the user")?;
        let form: Form = parse("The form", &form)?;
        if !(1..=MAX_FIELDS).contains(&form.fields.len()) {
            return Err(Error::Invalid(format!("A form has 1 to {MAX_FIELDS} fields.")));
        }
        self.ledger.read_a_secret |=
            form.fields.iter().any(|field| field.kind == FieldKind::Secret);
        let session = self.services.session.clone();
        self.wait_unless_cancelled(session.ask(form))?.map_err(Error::Denied)
    }

    fn show(&mut self, view: String) -> Result<(), Error> {
        self.check_effect(Effect::SessionWrite)?;
        self.only_in(&[Phase::Call, Phase::Command, Phase::Aside], "show a view")?;
        self.services.session.show(parse("The view", &view)?);
        Ok(())
    }

    fn warn(&mut self, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_WARNING_BYTES));
        self.services.session.warn(message);
    }
}
