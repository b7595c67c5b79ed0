//! Reads from `/proc` which TCP sockets listen, without trying any.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

const LISTEN: &str = "0A";

pub(crate) struct Listener {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the relay asks"))]
    pub(crate) port: u16,
    pub(crate) inode: u64,
}

/// Those in the network namespace of the process whose folder in `/proc` this is.
pub(crate) fn listeners(process: &Path) -> Vec<Listener> {
    let listener = |row: String| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] => {
            let port = u16::from_str_radix(local.rsplit(':').next()?, 16).ok()?;
            Some(Listener { port, inode: inode.parse().ok()? })
        }
        _ => None,
    };
    let mut all = Vec::new();
    for name in ["net/tcp", "net/tcp6"] {
        let Ok(table) = File::open(process.join(name)) else { continue };
        // The kernel lists the listeners first, and the rest can be long.
        all.extend(BufReader::new(table).lines().map_while(Result::ok).skip(1).map_while(listener));
    }
    all
}
