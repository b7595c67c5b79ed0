//! The `store` import.

use clat_storage::{Document, StorageError};

use super::{Imports, Phase, parse};
use crate::bindings::{Error, store};

impl store::Host for Imports {
    fn load(&mut self) -> Result<Option<store::Stored>, Error> {
        let file = self.store_file()?;
        let stored = |(Document { version, data }, revision): (Document, _)| store::Stored {
            document: store::Document { version, data: data.to_string() },
            revision,
        };
        Ok(self.services.root.load_document(&file).map_err(failed)?.map(stored))
    }

    fn save(&mut self, document: store::Document, base: Option<String>) -> Result<(), Error> {
        self.only_in(&[Phase::Command], "save its document")?;
        let file = self.store_file()?;
        let document =
            Document { version: document.version, data: parse("The document", &document.data)? };
        match self.services.root.save_document(&file, document, base.as_deref()).map_err(failed)? {
            true => Ok(()),
            false => {
                Err(Error::Stale(format!("{file} has just been changed elsewhere. Try again.")))
            }
        }
    }
}

impl Imports {
    fn store_file(&mut self) -> Result<String, Error> {
        let file = self.granted().store.clone();
        file.ok_or_else(|| self.violate("it used a store, and its manifest names none"))
    }
}

fn failed(error: StorageError) -> Error {
    Error::Failed(format!("{error}."))
}
