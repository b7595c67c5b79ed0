//! The fakes of the imports that read and change the project.

pub mod files {
    use std::collections::BTreeMap;

    use crate::Result;
    pub use crate::bindings::clat::plugin::files::*;
    use crate::testing::world::{PROJECT, approval, inside, revision, world};

    type Files = BTreeMap<String, Vec<u8>>;

    pub fn project() -> String {
        PROJECT.into()
    }

    pub fn storage_root() -> String {
        "/storage".into()
    }

    pub fn stat(path: &str) -> Result<Info> {
        let path = inside(path);
        let size = world(|it| it.files.get(&path).map(|bytes| bytes.len() as u64));
        let is_below = |file: &String| file.starts_with(&format!("{path}/"));
        let is_folder = path.is_empty() || world(|it| it.files.keys().any(is_below));
        let kind = size.map(|_| Kind::File).or(is_folder.then_some(Kind::Directory));
        Ok(Info {
            path: if path.is_empty() { ".".into() } else { path },
            kind,
            size: size.unwrap_or(0),
        })
    }

    pub fn read(path: &str) -> Result<Contents> {
        let bytes = world(|it| it.files.get(&inside(path)).cloned());
        let bytes = bytes.ok_or_else(|| Error::NotFound(format!("{path} does not exist.")))?;
        Ok(Contents { revision: revision(&bytes), bytes })
    }

    pub fn read_range(path: &str, offset: u64, length: u32) -> Result<Vec<u8>> {
        Ok(read(path)?.bytes.into_iter().skip(offset as usize).take(length as usize).collect())
    }

    pub fn propose(_: &[Change]) -> Result<()> {
        approval()
    }

    pub fn commit(changes: &[Change]) -> Result<Vec<Option<String>>> {
        let mut files = world(|it| it.files.clone());
        let revisions =
            changes.iter().map(|change| apply(&mut files, change)).collect::<Result<_>>()?;
        world(|it| it.files = files);
        Ok(revisions)
    }

    fn apply(files: &mut Files, change: &Change) -> Result<Option<String>> {
        let (path, bytes) = match change {
            Change::Write(Write { path, base, bytes }) => {
                take(files, path, base.as_ref())?;
                (path, bytes)
            }
            Change::Delete(Delete { path, base }) => {
                return take(files, path, Some(base)).map(|()| None);
            }
            Change::Move(Move { path, base, to, bytes }) => {
                take(files, path, Some(base))?;
                take(files, to, None)?;
                (to, bytes)
            }
        };
        files.insert(inside(path), bytes.clone());
        Ok(Some(revision(bytes)))
    }

    fn take(files: &mut Files, path: &str, base: Option<&String>) -> Result<()> {
        let found = files.remove(&inside(path)).map(|bytes| revision(&bytes));
        if found.as_ref() == base {
            Ok(())
        } else {
            Err(Error::Stale(format!("{path} is not as it was read.")))
        }
    }
}

pub mod repository {
    use crate::Result;

    pub fn folders() -> Vec<String> {
        vec![super::files::project()]
    }

    pub fn existing(paths: &[String]) -> Result<Vec<String>> {
        let exists = |path: &&String| super::files::stat(path).is_ok_and(|it| it.kind.is_some());
        Ok(paths.iter().filter(exists).cloned().collect())
    }

    /// The project has no secrets and no rules.
    pub fn private(_: &[String]) -> Vec<String> {
        Vec::new()
    }

    /// The project has no links, and nothing is outside it.
    pub fn check_reach(_: &str) -> Result<()> {
        Ok(())
    }
}

pub mod scan {
    use std::collections::BTreeMap;

    use crate::Result;
    pub use crate::bindings::clat::plugin::scan::*;
    use crate::testing::absent::absent;
    use crate::testing::world::{inside, world};

    pub fn entries(tree: &Tree, limit: u32) -> Result<Listing> {
        let has_globs = !tree.include_globs.is_empty() || !tree.exclude_globs.is_empty();
        assert!(!has_globs, "the fake host knows no globs; try this with `clat plugin call`");
        let root = inside(&tree.root);
        let prefix = if root.is_empty() { root } else { root + "/" };
        let is_wanted = |path: &str| {
            let ends_in = |it: &String| path.ends_with(&format!(".{}", it.trim_start_matches('.')));
            tree.extensions.is_empty() || tree.extensions.iter().any(ends_in)
        };
        let mut found = BTreeMap::new();
        for file in world(|it| Vec::from_iter(it.files.keys().cloned())) {
            let Some(rest) = file.strip_prefix(&prefix).filter(|it| !it.starts_with('/')) else {
                continue;
            };
            let names: Vec<_> = rest.split('/').collect();
            let shown = names
                .iter()
                .take_while(|name| tree.include_hidden || !name.starts_with('.'))
                .count();
            for depth in 1..=shown.min(tree.max_depth as usize) {
                let kind = if depth == names.len() { Kind::File } else { Kind::Directory };
                if kind == Kind::Directory || is_wanted(rest) {
                    found.insert(prefix.clone() + &names[..depth].join("/"), kind);
                }
            }
        }
        let total = found.len() as u64;
        let entries =
            found.into_iter().take(limit as usize).map(|(path, kind)| Entry { path, kind });
        Ok(Listing { entries: entries.collect(), total })
    }

    pub fn ignored() -> u64 {
        0
    }

    pub fn withheld() -> u64 {
        0
    }

    absent! {
        named(&Tree, u32) -> Result<Listing>;
        find(&Tree, &Pattern, Window) -> Result<Matches>;
        find_with(&Tree, &Pattern, Window, &str) -> Result<(Matches, Details)>;
    }
}
