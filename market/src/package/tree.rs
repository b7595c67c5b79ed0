//! A package's files. Their list, with each one's digest, is what is signed and what names an artifact.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clat_storage::private;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const MAX_FILES: usize = 4096;
const MAX_DEPTH: usize = 32;
const MAX_FILE_BYTES: u64 = 256 << 20;
pub(super) const MAX_TREE_BYTES: u64 = 512 << 20;
const SECRET_KEY_BYTES: u64 = 1024;

/// In the order of their paths, each with where it is.
#[derive(Clone)]
pub(crate) struct Tree(Vec<(Entry, PathBuf)>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) sha256: String,
    pub(crate) executable: bool,
}

impl Tree {
    /// All of a folder, but for a repository's own files and earlier bundles.
    pub(crate) fn scan(folder: &Path) -> Result<Self> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() != 1
                || !(entry.file_name() == ".git"
                    || entry.path().extension().is_some_and(|ending| ending == "clatpkg"))
        };
        let mut sources = Vec::new();
        for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_wanted) {
            let entry = entry?;
            let path = entry.path().strip_prefix(folder)?;
            let path = path
                .to_str()
                .with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
            if entry.file_type().is_file() {
                sources.push((path.to_owned(), entry.into_path()));
                check_count(sources.len())?;
            } else if !entry.file_type().is_dir() {
                bail!("{path} is a link or a special file, which a package cannot hold");
            }
        }
        Self::of(sources)
    }

    pub(super) fn of(mut sources: Vec<(String, PathBuf)>) -> Result<Self> {
        sources.sort();
        let mut files = Vec::new();
        for (path, source) in sources {
            let found = source.metadata()?;
            let executable = found.permissions().mode() & 0o100 != 0 && !path.ends_with(".wasm");
            files.push((
                Entry { path, bytes: found.len(), sha256: String::new(), executable },
                source,
            ));
        }
        check(files.iter().map(|(entry, _)| entry))?;
        for (entry, source) in &mut files {
            let mut hasher = Sha256::new();
            io::copy(&mut File::open(&*source)?, &mut hasher)
                .with_context(|| format!("cannot read {}", entry.path))?;
            entry.sha256 = hex::encode(hasher.finalize());
            let start = (entry.bytes < SECRET_KEY_BYTES)
                .then(|| std::fs::read_to_string(source).unwrap_or_default());
            if start.is_some_and(|text| {
                text.starts_with("untrusted comment:")
                    && text.lines().next().is_some_and(|line| line.contains("secret key"))
            }) {
                bail!("{} is a secret key; keep it outside the package", entry.path);
            }
        }
        Ok(Self(files))
    }

    /// Writes `files`, whose bytes come from `open`, and checks them on the way.
    pub(super) fn write<R: Read>(
        files: &[Entry],
        folder: &Path,
        mut open: impl FnMut(&Entry) -> io::Result<R>,
    ) -> Result<Self> {
        check(files.iter())?;
        let mut written = Vec::new();
        for entry in files {
            let path = folder.join(&entry.path);
            private::create_folder(path.parent().unwrap_or(folder))?;
            let mut options = File::options();
            options.write(true).create_new(true).mode(if entry.executable { 0o700 } else { 0o600 });
            let mut file =
                options.open(&path).with_context(|| format!("cannot write {}", entry.path))?;
            entry.copy(open(entry)?, &mut file)?;
            written.push((entry.clone(), path));
        }
        Ok(Self(written))
    }

    /// Returns once the copy is on the disk.
    pub(crate) fn copy_to(&self, folder: &Path) -> Result<Self> {
        let (files, mut sources): (Vec<_>, _) = (self.files().cloned().collect(), self.0.iter());
        let copy = Self::write(&files, folder, |_| {
            File::open(&sources.next().ok_or(io::ErrorKind::NotFound)?.1)
        })?;
        sync_folder(folder)?;
        Ok(copy)
    }

    pub(super) fn write_bodies(&self, output: &mut impl Write) -> Result<()> {
        self.0.iter().try_for_each(|(entry, source)| entry.copy(File::open(source)?, output))
    }

    pub(crate) fn read(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let (entry, source) =
            self.find(path).zip(self.source(path)).with_context(|| format!("it has no {path}"))?;
        ensure!(
            entry.bytes <= max_bytes,
            "its {path} is over the limit of {} KiB",
            max_bytes >> 10
        );
        let mut bytes = Vec::new();
        entry.copy(File::open(source)?, &mut bytes).map(|()| bytes)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().map(|(entry, _)| entry)
    }

    pub(crate) fn find(&self, path: &str) -> Option<&Entry> {
        self.files().find(|entry| entry.path == path.trim_start_matches("./"))
    }

    pub(super) fn source(&self, path: &str) -> Option<&Path> {
        let found = self.find(path)?;
        self.0.iter().find(|(entry, _)| entry == found).map(|(_, source)| &**source)
    }

    pub(super) fn without(&self, paths: &[&str]) -> Self {
        Self(self.0.iter().filter(|(entry, _)| !paths.contains(&&*entry.path)).cloned().collect())
    }

    /// As a bundle's header has it.
    pub(super) fn listing(&self) -> Vec<u8> {
        json!({ "schemaVersion": 1, "files": Vec::from_iter(self.files()) }).to_string().into()
    }

    pub(crate) fn digest(&self) -> String {
        crate::sha256(&self.listing())
    }
}

impl Entry {
    fn copy(&self, input: impl Read, output: &mut impl Write) -> Result<()> {
        let (mut input, mut hasher, mut chunk) =
            (input.take(self.bytes), Sha256::new(), vec![0; 64 << 10]);
        while let count @ 1.. = input.read(&mut chunk)? {
            hasher.update(&chunk[..count]);
            output.write_all(&chunk[..count])?;
        }
        ensure!(input.limit() == 0, "{} is cut short", self.path);
        ensure!(
            hex::encode(hasher.finalize()) == self.sha256,
            "{} does not match its SHA-256, so it has been changed",
            self.path
        );
        Ok(())
    }
}

fn check<'a>(files: impl Iterator<Item = &'a Entry>) -> Result<()> {
    let (mut total, mut previous) = (0, "");
    for (count, Entry { path, bytes, .. }) in (1..).zip(files) {
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..")
                && !part.contains(|c: char| c == '\\' || c.is_control())
        };
        ensure!(path.split('/').all(is_plain), "{path:?} is not a plain path inside the package");
        ensure!(
            path.split('/').count() <= MAX_DEPTH,
            "{path} is deeper than the limit of {MAX_DEPTH} folders"
        );
        ensure!(previous < path.as_str(), "{path} is listed twice, or out of order");
        ensure!(*bytes <= MAX_FILE_BYTES, "{path} is over the limit of 256 MiB");
        (total, previous) = (total + bytes, path);
        ensure!(total <= MAX_TREE_BYTES, "its files are over the limit of 512 MiB");
        check_count(count)?;
    }
    Ok(())
}

fn check_count(files: usize) -> Result<()> {
    ensure!(
        files <= MAX_FILES,
        "it has more than {MAX_FILES} files; put only what it runs with in a folder of its own"
    );
    Ok(())
}

/// Returns once all that is in `folder` is on the disk.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    for entry in WalkDir::new(folder) {
        File::open(entry?.path())?.sync_all()?;
    }
    Ok(())
}
