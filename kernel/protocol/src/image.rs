//! Images, as everything but their store knows them: with no bytes and no path.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// `sha256:` and the digest of the bytes.
    pub attachment_id: String,
    pub media_type: String,
    pub width: u32,
    pub height: u32,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// Only of one that has just been scaled down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_width: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_height: Option<u32>,
}

impl Image {
    pub fn name(&self) -> &str {
        self.display_name.as_deref().unwrap_or("an image")
    }
}

impl std::fmt::Display for Image {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}, {}×{}", self.name(), self.width, self.height)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ContentBlock {
    Text { text: String },
    Image { attachment: Image },
}

impl ContentBlock {
    /// Empty if there is no image, as the text alone then says it all.
    pub fn list(text: &str, images: &[Image]) -> Vec<Self> {
        let text =
            (!images.is_empty() && !text.is_empty()).then(|| Self::Text { text: text.into() });
        let images = images.iter().map(|image| Self::Image { attachment: image.clone() });
        text.into_iter().chain(images).collect()
    }

    pub fn image(&self) -> Option<&Image> {
        if let Self::Image { attachment } = self { Some(attachment) } else { None }
    }
}

/// An image that has been checked, and waits for the message that it goes with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageDraft {
    pub id: String,
    pub image: Image,
}

pub enum ImageSource {
    File(std::path::PathBuf),
    /// From a clipboard or an upload.
    Bytes {
        name: String,
        bytes: Vec<u8>,
    },
}
