//! `read_file`.

mod page;

use clat_plugin::{Error, Reply, Result, files, tool};
use encoding_rs::{Encoding, UTF_8};

use self::page::Page;
use crate::{encoding, seen, source};

/// A larger file is read in pieces of this size, and only as far as needed.
const CHUNK_BYTES: u32 = 1 << 20;
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"\x89PNG", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"GIF89a", "a GIF image"),
    (b"\x7fELF", "a program or shared library"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"PK\x03\x04", "a ZIP archive, as Office documents are too"),
    (b"%PDF-", "a PDF. For its text by page, run a command such as `pdftotext -layout FILE -`"),
];

/// Read a text file. Each line is shown as `NUMBER|text`.
#[tool(effect = Read)]
pub(crate) fn read_file(
    /// Relative to the project, such as README.md
    #[arg(alias = "file_path", alias = "filePath", alias = "file", alias = "absolute_path")]
    path: String,
    #[arg(default = 1, min = 1, clamp, alias = "offset")] start_line: usize,
    /// Inclusive.
    end_line: Option<i64>,
    /// For a file that is not UTF-8.
    encoding: Option<String>,
    #[arg(hidden, default = 65536, min = 1, max = 1048576, clamp)] max_bytes: usize,
    #[arg(hidden, clamp)] limit: Option<usize>,
    #[arg(hidden, default = 0, clamp)] start_byte: usize,
    #[arg(hidden)] view_range: Option<(usize, i64)>,
    #[arg(hidden)] _pages: Option<String>,
) -> Result<Reply> {
    let (start_line, end_line) =
        view_range.map_or((start_line, end_line), |(start, end)| (start.max(1), Some(end)));
    let by_limit = limit.filter(|&limit| limit > 0).map(|it| start_line.saturating_add(it - 1));
    // Other agents take -1 for the last line.
    let end_line = end_line.filter(|&line| line != -1);
    let end_line = end_line.map(|line| line.max(0).try_into().unwrap_or(usize::MAX));
    let end_line = end_line.or(by_limit).unwrap_or(usize::MAX);
    if end_line < start_line {
        return Err(Error::Invalid(format!(
            "end_line {end_line} is before start_line {start_line}. Both are line numbers from 1."
        )));
    }
    let (given, path) = (path.clone(), source::with_real_root(path)?);
    let notice =
        if path == given { String::new() } else { format!("\n[That was the project's {path}.]") };
    let info = source::regular_file(&path)?;
    let (mut chunk, revision) = if info.size <= CHUNK_BYTES.into() {
        let contents = files::read(&path)?;
        (contents.bytes, Some(contents.revision))
    } else {
        (files::read_range(&path, 0, CHUNK_BYTES)?, None)
    };
    let named = encoding::of(&info.path, revision.as_deref().unwrap_or(""), encoding.as_deref())?;
    let decided = Encoding::for_bom(&chunk).map(|(encoding, _)| encoding).or(named);
    if let Some(kind) = binary_kind(&chunk, decided) {
        return Ok(Reply::text(format!("{path} is a binary file of {} bytes{kind}.", info.size)));
    }

    let mut page = Page::new(start_line..=end_line, start_byte, max_bytes);
    let (mut decoder, mut offset) = (decided.unwrap_or(UTF_8).new_decoder(), 0);
    loop {
        let is_last = revision.is_some() || chunk.is_empty();
        let room = decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        let (.., has_replaced) = decoder.decode_to_string(&chunk, &mut text, is_last);
        page.feed(&text, has_replaced);
        if is_last || page.has_more {
            break;
        }
        offset += chunk.len() as u64;
        chunk = files::read_range(&path, offset, CHUNK_BYTES)?;
    }
    page.finish();

    if let Some(revision) = revision {
        let label = encoding.as_deref().filter(|_| !page.is_lossy);
        encoding::remember(&info.path, &revision, label)?;
        seen::read(&info.path, page.as_reading(revision))?;
    } else {
        seen::read_without_revision(&info.path)?;
    }
    page.into_reply(&info.path, &notice, decoder.encoding())
}

/// Completes "a binary file of so many bytes". None for text.
fn binary_kind(start: &[u8], encoding: Option<&'static Encoding>) -> Option<String> {
    let signed =
        SIGNATURES.iter().find(|(signature, _)| start.trim_ascii_start().starts_with(signature));
    if let Some((_, kind)) = signed.filter(|_| encoding.is_none()) {
        return Some(format!(": {kind}"));
    }
    let has_nul = start.iter().take(8192).any(|&byte| byte == 0);
    (has_nul && encoding.is_none_or(Encoding::is_ascii_compatible))
        .then(|| ". If it is UTF-16 with no mark, pass encoding=\"utf-16le\"".into())
}
