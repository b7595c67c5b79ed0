//! A line with its number, as the model is shown it.

pub(crate) const MAX_LINE_BYTES: usize = 2000;

/// A line as the model sees it. `start` is at least the line's first bytes, and
/// `length` is that of the whole line.
pub(crate) fn numbered(number: usize, start: &[u8], length: usize) -> String {
    numbered_within(MAX_LINE_BYTES, number, start, length)
}

pub(crate) fn numbered_within(limit: usize, number: usize, start: &[u8], length: usize) -> String {
    let text = String::from_utf8_lossy(&start[..start.len().min(limit + 4)]);
    if length <= limit {
        return format!("{number}|{text}");
    }
    let shown = &text[..text.floor_char_boundary(limit)];
    format!("{number}|{shown}… [line cut: {} more bytes]", length - shown.len())
}
