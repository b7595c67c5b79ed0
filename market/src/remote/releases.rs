//! Releases of CLAT, laid out as GitHub serves them.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use flate2::read::GzDecoder;
use semver::Version;

use super::download::{Progress, Site};
use crate::PublicKey;

/// A distributor sets these for the build. Two keys, apart by a space, carry users over a rotation.
const URL: Option<&str> = option_env!("CLAT_RELEASE_URL");
const KEYS: Option<&str> = option_env!("CLAT_RELEASE_KEYS");
const MAX_TEXT_BYTES: u64 = 16 << 10;
const MAX_BYTES: u64 = 1 << 30;

pub struct Releases {
    site: Site,
    keys: Vec<PublicKey>,
}

/// Its checksum has a valid signature.
pub struct Release {
    pub version: Version,
    /// It is later than this build.
    pub is_newer: bool,
    path: String,
    sha256: String,
}

impl Releases {
    /// Each of the two that is not given is the build's own.
    pub fn new(url: Option<&str>, key: Option<&str>) -> Result<Self> {
        let remedy = "this build names no place to upgrade from. Upgrade it as you installed it, or pass --from URL and --key KEY";
        let keys = match key {
            Some(given) => vec![PublicKey::find(given)?],
            None => KEYS
                .context(remedy)?
                .split_whitespace()
                .map(PublicKey::parse)
                .collect::<Result<_>>()?,
        };
        Ok(Self { site: Site::new(url.or(URL).context(remedy)?)?, keys })
    }

    pub async fn latest(&self) -> Result<Release> {
        let tag =
            String::from_utf8_lossy(&self.site.read("latest/download/TAG", MAX_TEXT_BYTES).await?)
                .trim()
                .to_owned();
        let version = tag.strip_prefix('v').and_then(|version| version.parse().ok());
        let version: Version = version.with_context(|| {
            format!("the latest release has the tag {tag:.40?}, which is not one such as v1.2.3")
        })?;
        let asset = format!("clat-{tag}-{}.tar.gz", crate::target());
        let path = format!("download/{tag}/{asset}");
        let checksum = self.site.read(&format!("{path}.sha256"), MAX_TEXT_BYTES).await?;
        let signature = self.site.read(&format!("{path}.sha256.minisig"), MAX_TEXT_BYTES).await?;

        let verdicts = self.keys.iter().map(|key| key.verify(&checksum, &signature));
        let comment = verdicts
            .reduce(Result::or)
            .context("no key is trusted")?
            .map_err(|problem| anyhow!("the signature of {tag} {problem}"))?;
        ensure!(
            comment.split_whitespace().any(|word| word == tag),
            "the signature of {tag} was made for another release: its trusted comment, {comment:?}, lacks the word {tag}"
        );
        let checksum = String::from_utf8_lossy(&checksum);
        let (sha256, name) = checksum.trim().split_once(' ').unwrap_or_default();
        ensure!(
            name.trim_start_matches([' ', '*']) == asset,
            "the checksum of {tag} is not that of {asset}"
        );
        Ok(Release {
            is_newer: version > crate::clat_version(),
            version,
            path,
            sha256: sha256.into(),
        })
    }

    /// Writes the release's `clat` to `output`, once its archive has matched the checksum.
    pub async fn fetch(
        &self,
        release: &Release,
        output: &mut File,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (mut archive, name) = (tempfile::tempfile()?, format!("clat {}", release.version));
        let sha256 = self
            .site
            .download(&release.path, MAX_BYTES, &mut archive, |done, total| {
                progress(&name, done, total)
            })
            .await?;
        ensure!(
            sha256.eq_ignore_ascii_case(&release.sha256),
            "the archive of {name} does not match its SHA-256, so it has been changed"
        );
        archive.rewind()?;
        let mut archive = tar::Archive::new(GzDecoder::new(archive));
        let is_program = |entry: &tar::Entry<'_, _>| {
            entry.header().entry_type().is_file()
                && entry
                    .path()
                    .is_ok_and(|path| path.ends_with(Path::new("clat")) && path.iter().count() <= 2)
        };
        let program = archive
            .entries()?
            .flatten()
            .find(is_program)
            .with_context(|| format!("the archive of {name} holds no clat"))?;
        std::io::copy(&mut program.take(MAX_BYTES), output)?;
        Ok(output.sync_all()?)
    }
}
