//! Merges two versions of one file. "Ours" is the target's, and "theirs" is the worktree's.

use similar::TextMerge;

use crate::files::Item;

const MAX_EXCERPT_LINES: usize = 40;

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Clean(Item),
    Marked(Item),
    Stuck(&'static str),
}

pub(crate) fn combine(base: &Item, ours: &Item, theirs: &Item, label: &str) -> Outcome {
    // Git may have checked the worktree out with other line ends than the target has.
    if uses_crlf(theirs).is_none_or(|it| Some(it) == uses_crlf(base)) {
        return combine_exactly(
            &with_line_ends_of(ours, base),
            ours,
            &with_line_ends_of(ours, theirs),
            label,
        );
    }
    combine_exactly(base, ours, theirs, label)
}

pub(crate) fn has_markers(item: &Item, label: &str) -> bool {
    let marker = format!(">>>>>>> {label}");
    matches!(item, Item::File { bytes, .. } if memchr::memmem::find(bytes, marker.as_bytes()).is_some())
}

/// It changes only a text whose lines all end one way.
pub(crate) fn with_line_ends_of(model: &Item, item: &Item) -> Item {
    match (item, uses_crlf(item), uses_crlf(model)) {
        (Item::File { bytes, permissions }, Some(has), Some(wanted)) if has != wanted => {
            let [old, new]: [&[u8]; 2] = if wanted { [b"\n", b"\r\n"] } else { [b"\r\n", b"\n"] };
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            let ended = lines
                .map(|line| line.strip_suffix(old).map_or(line.into(), |it| [it, new].concat()));
            Item::File { bytes: ended.flatten().collect(), permissions: *permissions }
        }
        _ => item.clone(),
    }
}

/// None unless it is a text whose lines all end one way.
fn uses_crlf(item: &Item) -> Option<bool> {
    let Item::File { bytes, .. } = item else { return None };
    let lines = memchr::memchr_iter(b'\n', bytes).count();
    let with_return = memchr::memmem::find_iter(bytes, b"\r\n").count();
    let is_uniform = lines > 0 && [0, lines].contains(&with_return) && !bytes.contains(&0);
    is_uniform.then_some(with_return > 0)
}

fn combine_exactly(base: &Item, ours: &Item, theirs: &Item, label: &str) -> Outcome {
    match (base, ours, theirs) {
        (_, _, Item::Unread(why)) | (_, Item::Unread(why), _) => Outcome::Stuck(why),
        _ if theirs == base || theirs == ours => Outcome::Clean(ours.clone()),
        (_, Item::Folder, _) | (_, _, Item::Folder) => {
            Outcome::Stuck("one side has a folder there")
        }
        _ if ours == base => Outcome::Clean(theirs.clone()),
        // Git keeps no other bit, so the two checkouts may have differed from the start.
        (
            Item::File { bytes: old, permissions: was },
            Item::File { bytes, permissions },
            Item::Absent,
        ) if old == bytes && (was ^ permissions) & 0o100 == 0 => Outcome::Clean(Item::Absent),
        _ if has_markers(ours, label) => {
            Outcome::Stuck("it still has the markers of an earlier merge")
        }
        (_, Item::Absent, _) => Outcome::Stuck("the worktree changed it, and it is deleted here"),
        (_, _, Item::Absent) => Outcome::Stuck("the worktree deleted it, and it is changed here"),
        (_, Item::File { bytes: own, permissions }, Item::File { bytes, permissions: other }) => {
            let (old, old_permissions) = match base {
                Item::File { bytes, permissions } => (&bytes[..], permissions),
                _ => (&[][..], other),
            };
            let permissions = if other == old_permissions { *permissions } else { *other };
            match combine_bytes(old, own, bytes, label) {
                Ok((bytes, false)) => Outcome::Clean(Item::File { bytes, permissions }),
                Ok((bytes, true)) => Outcome::Marked(Item::File { bytes, permissions }),
                Err(why) => Outcome::Stuck(why),
            }
        }
        _ => Outcome::Stuck("both sides changed it, and one has a link"),
    }
}

/// With the bytes, whether they have conflict markers.
fn combine_bytes(
    base: &[u8],
    ours: &[u8],
    theirs: &[u8],
    label: &str,
) -> Result<(Vec<u8>, bool), &'static str> {
    if theirs == base || theirs == ours {
        return Ok((ours.into(), false));
    } else if ours == base {
        return Ok((theirs.into(), false));
    } else if [base, ours, theirs].iter().any(|bytes| bytes.contains(&0)) {
        return Err("both sides changed it, and it is no text");
    }
    let (mut merge, mut bytes) = (TextMerge::from_lines(base, ours, theirs), Vec::new());
    merge.labels("base", "this checkout", label);
    merge.to_writer(&mut bytes).map_err(|_| "it could not be merged")?;
    Ok((bytes, merge.is_conflicted()))
}

pub(crate) fn excerpt(item: &Item) -> Option<String> {
    let Item::File { bytes, .. } = item else { return None };
    let (text, mut lines, mut is_inside) = (String::from_utf8_lossy(bytes), Vec::new(), false);
    for line in text.lines() {
        is_inside |= line.starts_with("<<<<<<< ");
        lines.extend(is_inside.then(|| &line[..line.floor_char_boundary(200)]));
        is_inside &= !line.starts_with(">>>>>>> ");
    }
    lines.truncate(MAX_EXCERPT_LINES);
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> Item {
        match text {
            "-" => Item::Absent,
            _ => Item::File { bytes: text.replace(' ', "\n").into(), permissions: 0o644 },
        }
    }

    #[test]
    fn what_only_one_side_has_changed_is_taken_from_that_side() {
        for [base, ours, theirs, expected] in [
            ["a ", "a ", "b ", "b "],
            ["a ", "b ", "b ", "b "],
            ["-", "-", "new ", "new "],
            ["a ", "a ", "-", "-"],
            ["1\r 2\r ", "1 2 ", "1\r two\r ", "1 two "],
            ["1\r ", "1 ", "-", "-"],
            ["1 ", "1 ", "1\r ", "1\r "],
            ["1 2 3 ", "one 2 3 ", "1 2 three ", "one 2 three "],
            ["1 2 3 ", "one 2 three ", "1 2 three ", "one 2 three "],
        ] {
            let outcome = combine(&file(base), &file(ours), &file(theirs), "w");
            assert_eq!(outcome, Outcome::Clean(file(expected)), "{base} {ours} {theirs}");
        }
    }

    #[test]
    fn a_conflict_keeps_both_sides_or_changes_nothing() {
        let Outcome::Marked(item) = combine(&file("a "), &file("b "), &file("c "), "w") else {
            panic!("it has no markers");
        };
        assert_eq!(excerpt(&item).unwrap(), "<<<<<<< this checkout\nb\n=======\nc\n>>>>>>> w");
        for (ours, theirs) in [
            (file("-"), file("c ")),
            (file("b "), file("-")),
            (file("\0b"), file("c")),
            (item, file("c ")),
        ] {
            assert!(
                matches!(combine(&file("a "), &ours, &theirs, "w"), Outcome::Stuck(_)),
                "{ours:?}"
            );
        }
    }

    #[test]
    fn another_umask_does_not_stand_in_the_way_of_a_deletion() {
        let with_mode = |permissions| Item::File { bytes: "a".into(), permissions };
        let outcome = |mode| combine(&file("a"), &with_mode(mode), &Item::Absent, "w");
        assert_eq!(outcome(0o664), Outcome::Clean(Item::Absent));
        assert!(matches!(outcome(0o755), Outcome::Stuck(_)));
    }

    #[test]
    fn a_change_of_mode_joins_a_change_of_text() {
        let program = |text: &str| Item::File { bytes: text.into(), permissions: 0o755 };
        assert_eq!(
            combine(&file("a"), &file("b"), &program("a"), "w"),
            Outcome::Clean(program("b"))
        );
    }
}
