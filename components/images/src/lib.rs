//! `view_image`.

use clat_plugin::{Error, Reply, Result, files, images, json, tool};

clat_plugin::export!(tools: [view_image]);

/// Look at an image: a PNG, JPEG, GIF or WebP file, or one from earlier in this conversation.
#[tool(effect = Read, needs_vision)]
fn view_image(
    #[arg(alias = "project_relative_path", alias = "file_path")] path: Option<String>,
    /// In place of path: sha256:…
    attachment_id: Option<String>,
) -> Result<Reply> {
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let (name, image) = match (given(path), given(attachment_id)) {
        (Some(path), None) => {
            let name = path.rsplit('/').next().unwrap_or_default();
            let image = images::admit(name, &files::read(&path)?.bytes)?;
            (path, image)
        }
        (None, Some(id)) => ("The image".into(), images::recall(&id)?),
        _ => return Err(Error::Invalid("Give either path or attachment_id.".into())),
    };
    let size = match image.original {
        Some((width, height)) => {
            format!("{width}×{height}, shown at {}×{}", image.width, image.height)
        }
        None => format!("{}×{}", image.width, image.height),
    };
    Ok(Reply::text(format!("{name} is {size}."))
        .summary(size)
        .facts(json!({ "attachment_id": image.id })))
}
