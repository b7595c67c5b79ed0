//! The `images` import.

use clat_protocol::{Effect, Image};

use super::{Imports, Phase};
use crate::bindings::{Error, images};

const MAX_IMAGES: usize = 8;

impl images::Host for Imports {
    fn admit(&mut self, name: String, bytes: Vec<u8>) -> Result<images::Image, Error> {
        self.check_room()?;
        if self.ledger.read_a_secret {
            return Err(Error::Denied(
                "An image is saved with the session, so none can come from a secret file.".into(),
            ));
        }
        let image = self.services.session.admit_image(&name, &bytes).map_err(Error::Invalid)?;
        Ok(self.show(image))
    }

    fn recall(&mut self, id: String) -> Result<images::Image, Error> {
        self.check_room()?;
        let image = self.services.session.image(&id);
        Ok(self
            .show(image.ok_or_else(|| {
                Error::NotFound("This session has no image with that id.".into())
            })?))
    }
}

impl Imports {
    fn check_room(&mut self) -> Result<(), Error> {
        Self::admit(self, Effect::Read)?;
        if self.phase != Phase::Call {
            return Err(self.violate("it showed an image outside a tool's call"));
        }
        if self.ledger.images.len() == MAX_IMAGES {
            return Err(Error::TooLarge(format!("One result can hold {MAX_IMAGES} images.")));
        }
        Ok(())
    }

    fn show(&mut self, image: Image) -> images::Image {
        let image = self.ledger.images.push_mut(image);
        let original = image.original_width.zip(image.original_height);
        images::Image {
            id: image.attachment_id.clone(),
            width: image.width,
            height: image.height,
            original,
        }
    }
}
