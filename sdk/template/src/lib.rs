use clat_plugin::{Reply, Result, files, tool};

clat_plugin::export!(tools: [count_words]);

/// Count the words of a text file.
#[tool(effect = Read)]
fn count_words(
    /// The file, relative to the project.
    path: String,
) -> Result<Reply> {
    let bytes = files::read(&path)?.bytes;
    let words = String::from_utf8_lossy(&bytes).split_whitespace().count();
    Ok(Reply::text(format!("{path} has {words} words.")))
}
