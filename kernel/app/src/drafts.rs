//! Images that wait for their message. They are held in memory, so an abandoned one leaves nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use clat_protocol::{Image, ImageDraft, ImageSource, ModelInfo, Prompt};
use clat_storage::Picture;

use crate::Error;

const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_HELD_BYTES: u64 = 128 << 20;
const MAX_MESSAGE_IMAGES: usize = 8;
const MAX_MESSAGE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(crate) struct Drafts(Mutex<HashMap<String, (Arc<Picture>, Instant)>>);

/// A prompt that has passed every check, with its images.
pub(crate) struct Submission {
    /// Of its message in the journal.
    pub(crate) id: String,
    pub(crate) prompt: Prompt,
    pub(crate) pictures: Vec<Arc<Picture>>,
}

impl Drafts {
    /// It decodes the image, which takes a while.
    pub(crate) fn stage(&self, source: &ImageSource) -> Result<ImageDraft, Error> {
        let picture = decode(source)?;
        let mut held = self.held();
        if held.values().map(|(held, _)| held.image.bytes).sum::<u64>() + picture.image.bytes
            > MAX_HELD_BYTES
        {
            return Err(Error::Images(
                "128 MiB of images are waiting already; send or remove some".into(),
            ));
        }
        let draft = ImageDraft { id: clat_journal::new_id(), image: picture.image.clone() };
        held.insert(draft.id.clone(), (Arc::new(picture), Instant::now()));
        Ok(draft)
    }

    pub(crate) fn discard(&self, id: &str) {
        self.held().remove(id);
    }

    /// The drafts stay until their message is durable, so a failure costs the user nothing.
    pub(crate) fn submit(&self, prompt: Prompt, model: &ModelInfo) -> Result<Submission, Error> {
        if prompt.text.trim().is_empty() && prompt.drafts.is_empty() {
            return Err(Error::EmptyMessage);
        }
        check_count(prompt.drafts.len(), model)?;
        let held = self.held();
        let pictures: Option<Vec<_>> =
            prompt.drafts.iter().map(|id| Some(Arc::clone(&held.get(id)?.0))).collect();
        let pictures = pictures.ok_or_else(|| {
            Error::Images(
                "an image was removed, or has waited over an hour; attach it again".into(),
            )
        })?;
        let total =
            |bytes: fn(&Picture) -> u64| pictures.iter().map(|picture| bytes(picture)).sum::<u64>();
        if total(|picture| picture.source_bytes) > Picture::MAX_SOURCE_BYTES
            || total(|picture| picture.image.bytes) > MAX_MESSAGE_BYTES
        {
            let limit = "the images of one message can have 32 MiB as files and 16 MiB as they are sent; send fewer at once";
            return Err(Error::Images(limit.into()));
        }
        Ok(Submission { id: clat_journal::new_id(), prompt, pictures })
    }

    fn held(&self) -> MutexGuard<'_, HashMap<String, (Arc<Picture>, Instant)>> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.retain(|_, (_, staged)| staged.elapsed() < LIFETIME);
        held
    }
}

impl Submission {
    pub(crate) fn images(&self) -> Vec<Image> {
        self.pictures.iter().map(|picture| picture.image.clone()).collect()
    }
}

/// Whether a message to `model` can have this many images.
pub(crate) fn check_count(count: usize, model: &ModelInfo) -> Result<(), Error> {
    let max = MAX_MESSAGE_IMAGES.min(model.max_images);
    match count {
        0 => Ok(()),
        _ if model.images == Some(false) => {
            Err(Error::Images(format!("{} takes no images; use a model that does", model.model)))
        }
        _ if count > max => {
            Err(Error::Images(format!("one message can have {max} images, and this has {count}")))
        }
        _ => Ok(()),
    }
}

/// Checks and normalises an image for a frontend that has no project.
pub async fn read_image(source: ImageSource) -> Result<(Image, Vec<u8>), Error> {
    let picture = tokio::task::spawn_blocking(move || decode(&source));
    let Picture { image, bytes, .. } = picture.await.map_err(|_| Error::Closed)??;
    Ok((image, bytes))
}

fn decode(source: &ImageSource) -> Result<Picture, Error> {
    Ok(match source {
        ImageSource::File(path) => Picture::from_file(path)?,
        ImageSource::Bytes { name, bytes } => Picture::from_bytes(name, bytes)?,
    })
}
