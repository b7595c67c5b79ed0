//! Teams keep the same instructions for several agents, and the model needs them once.

use std::collections::BTreeSet;

/// The paragraphs that the model has been given, each with the folder that it was given for.
#[derive(Default)]
pub(crate) struct Sent(BTreeSet<(String, String)>);

impl Sent {
    /// What is to be sent of a text for `folder`, which is empty for all. A text that mostly repeats
    /// loses what does, and any other stays whole, since it needs its own headings.
    pub(crate) fn take(&mut self, folder: &str, text: &str) -> String {
        let paragraphs: Vec<_> = text.split("\n\n").filter(|it| !it.trim().is_empty()).collect();
        let above = folder.match_indices('/').map(|(end, _)| &folder[..end]).chain(["", folder]);
        let is_new = |paragraph: &&str| {
            !above.clone().any(|it| self.0.contains(&(it.into(), paragraph.trim().into())))
        };
        let new: Vec<_> = paragraphs.iter().copied().filter(is_new).collect();
        self.0.extend(new.iter().map(|it| (folder.into(), it.trim().into())));
        let new = new.join("\n\n");
        if new.len() * 3 < text.len() { new } else { text.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_copy_keeps_only_what_differs_and_each_folder_gets_its_own() {
        let (mut sent, body) =
            (Sent::default(), "Run the tests before every commit, and lint too.");
        assert!(sent.take("", &format!("# A\n\n{body}")).contains(body));
        assert_eq!(sent.take("", &format!("# B\n\n{body}\n")), "# B");
        assert_eq!(sent.take("a", body), "");
        assert_eq!(
            ["a", "b", "a/c"].map(|folder| sent.take(folder, "Tabs.")),
            ["Tabs.", "Tabs.", ""]
        );
    }
}
