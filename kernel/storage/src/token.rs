//! `web-token`, the credential of the local server.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;

use rustix::fs::OFlags;

use crate::{IoContext, StorageError, StorageRoot, private};

const MAX_BYTES: u64 = 4096;

impl StorageRoot {
    /// The saved token. `fresh` takes its place if there is none, or with `rotate`.
    pub fn web_token(&self, fresh: &str, rotate: bool) -> Result<String, StorageError> {
        let _lock = self.lock()?;
        let path = self.entry("web-token");
        let file = if rotate {
            None
        } else {
            private::optional(private::open(&path, OFlags::RDONLY)).context("read", &path)?
        };
        let Some(file) = file else {
            return private::replace(&path, format!("{fresh}\n").as_bytes()).map(|()| fresh.into());
        };
        let is_private = file.metadata().context("read", &path)?.permissions().mode() & 0o077 == 0;
        let token = io::read_to_string(file.take(MAX_BYTES)).unwrap_or_default().trim().to_owned();
        let problem = match () {
            () if !is_private => "can be read by other users",
            () if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                "does not hold a token"
            }
            () => return Ok(token),
        };
        Err(StorageError::Inconsistent {
            path,
            problem: problem.into(),
            remedy: "make a new one with --rotate-token",
        })
    }
}
