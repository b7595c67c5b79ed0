//! Minisign keys. The `minisign` program reads and writes the same files.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{fmt, str};

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use clat_storage::private;
use minisign::{KeyPair, SecretKeyBox};
use minisign_verify::{Error, Signature};
use serde::{Deserialize, Serialize};

/// Its algorithm, then none for deriving a key from a password.
const WITHOUT_PASSWORD: &[u8] = b"Ed\0\0";

/// In base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicKey(String);

pub struct SecretKey(minisign::SecretKey);

impl PublicKey {
    /// The key itself, or the text of its `.pub` file.
    pub fn parse(text: &str) -> Result<Self> {
        let key = Self(text.split_whitespace().last().unwrap_or_default().into());
        key.parsed().map(|_| key)
    }

    /// The key itself, or else the path of its `.pub` file.
    pub fn find(given: &str) -> Result<Self> {
        Self::parse(given)
            .or_else(|_| {
                Self::parse(&private::read_edited_text(given.as_ref())?.unwrap_or_default())
            })
            .context("give the line that starts with RW, or the path of a .pub file")
    }

    /// Returns the trusted comment. An error completes "its signature …".
    pub(crate) fn verify(&self, bytes: &[u8], signature: &[u8]) -> Result<String> {
        let signature =
            str::from_utf8(signature).ok().and_then(|text| Signature::decode(text).ok());
        let signature = signature.context("is not a Minisign signature")?;
        match self.parsed()?.verify(bytes, &signature, false) {
            Ok(()) => Ok(signature.trusted_comment().into()),
            Err(Error::UnexpectedKeyId) => bail!("was made with another key than {self}"),
            Err(_) => bail!("does not match, so something has changed since it was signed"),
        }
    }

    fn parsed(&self) -> Result<minisign_verify::PublicKey> {
        minisign_verify::PublicKey::from_base64(&self.0)
            .map_err(|_| anyhow!("that is not a Minisign public key"))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl SecretKey {
    /// Writes `path`, and the public key beside it as `.pub`. It replaces neither.
    pub fn generate(
        path: &Path,
        password: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<PublicKey> {
        let public_path = path.with_extension("pub");
        if let Some(taken) = [path, &public_path].into_iter().find(|path| path.exists()) {
            bail!(
                "{} is there already, and a lost key cannot be made again; name another file",
                taken.display()
            );
        } else if path == public_path {
            bail!("a secret key's file cannot end in .pub; call it NAME.key");
        }
        let KeyPair { pk, sk } = match password()? {
            Some(password) => KeyPair::generate_encrypted_keypair(Some(password))?,
            None => KeyPair::generate_unencrypted_keypair()?,
        };
        let write = || {
            private::create_folder(std::path::absolute(path)?.parent().unwrap_or(path))?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            file.write_all(&sk.to_box(Some("minisign secret key"))?.to_bytes())?;
            file.sync_all()?;
            anyhow::Ok(fs::write(&public_path, pk.to_box()?.to_bytes())?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(PublicKey(pk.to_base64()))
    }

    /// `password` is asked for only if the key has one.
    pub fn load(path: &Path, password: impl FnOnce() -> Result<String>) -> Result<Self> {
        let shown = path.display();
        let text = private::read_edited_text(path)?;
        let text = text.with_context(|| {
            format!("there is no key at {shown}; make one with `clat plugin keygen`")
        })?;
        let bytes = text.lines().nth(1).and_then(|line| BASE64_STANDARD.decode(line.trim()).ok());
        let key =
            bytes.and_then(|bytes| minisign::SecretKey::from_bytes(&bytes).ok().zip(Some(bytes)));
        let (key, bytes) = key.with_context(|| format!("{shown} is not a Minisign secret key"))?;
        // The library would refuse one from `minisign -W`, which has no checksum.
        if bytes.starts_with(WITHOUT_PASSWORD) {
            return Ok(Self(key));
        }
        let key = SecretKeyBox::from(text).into_secret_key(Some(password()?));
        key.map(Self).map_err(|error| anyhow!("cannot unlock {shown}: {error}"))
    }

    pub fn public(&self) -> Result<PublicKey> {
        Ok(PublicKey(minisign::PublicKey::from_secret_key(&self.0)?.to_base64()))
    }

    pub(crate) fn sign(&self, bytes: &[u8], trusted_comment: &str) -> Result<String> {
        Ok(minisign::sign(None, &self.0, bytes, Some(trusted_comment), Some("signed with clat"))?
            .into_string())
    }
}
