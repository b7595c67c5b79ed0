//! The lines of a unified diff.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiffLine<'a> {
    /// `+`, `-` or a space; `@` at the start of a hunk; `\` for a remark.
    pub sign: char,
    /// Where it stands, or would stand, in the old file and in the new one.
    pub old: usize,
    pub new: usize,
    pub text: &'a str,
}

/// `hunks` are those of a [`View::Diff`](crate::View::Diff).
pub fn diff_lines(hunks: &str) -> Vec<DiffLine<'_>> {
    let (mut lines, mut old, mut new) = (Vec::new(), 1_usize, 1_usize);
    // Split on LF alone, so that a CR is seen and not swallowed.
    for line in hunks.split_terminator('\n') {
        if let Some(ranges) = line.strip_prefix("@@ -") {
            let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
            old = start(ranges).unwrap_or(old);
            new = ranges.split_once('+').and_then(|(_, range)| start(range)).unwrap_or(new);
            lines.push(DiffLine { sign: '@', old, new, text: "" });
            continue;
        }
        let (sign, text) = match line.chars().next() {
            Some(sign @ ('+' | '-' | ' ' | '\\')) => (sign, &line[1..]),
            _ => (' ', line),
        };
        lines.push(DiffLine { sign, old, new, text });
        old = old.saturating_add(matches!(sign, '-' | ' ').into());
        new = new.saturating_add(matches!(sign, '+' | ' ').into());
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_has_its_place_in_both_files() {
        let lines = diff_lines("@@ -3,2 +7,2 @@\n a\n-@@ -1\n+c\r\n");
        let places = Vec::from_iter(lines.iter().map(|it| (it.sign, it.old, it.new, it.text)));
        let expected =
            [('@', 3, 7, ""), (' ', 3, 7, "a"), ('-', 4, 8, "@@ -1"), ('+', 5, 8, "c\r")];
        assert_eq!(places, expected);
    }
}
