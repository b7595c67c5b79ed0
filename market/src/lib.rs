//! How packages get from an author to a user.
//!
//! - `package` is the format: a tree of files, its bundle and its signature.
//! - `store` holds what is installed. [`Store::stage`] checks a batch, and one write of the registry commits it.
//! - `claude` installs plugins in Claude Code's format, which are no packages.
//! - `remote` is a market, from the side of its operator and of its client, and a release of CLAT.
//!
//! Every error here is for a person, and names a cause and a remedy.

mod claude;
mod keys;
mod package;
mod remote;
mod scaffold;
mod store;

pub use claude::{Checkout, ClaudeSource, ClaudeStore, StagedPlugin};
pub use keys::{PublicKey, SecretKey};
pub use package::{Candidate, Inspection};
pub use remote::{
    Finding, Listed, Market, MarketBook, MarketFolder, MarketInfo, Progress, Release, Releases,
    Wanted,
};
pub use scaffold::{Language, scaffold};
pub use store::{Batch, Request, Review, Store};

pub use clat_host::Range;

/// This build's version.
fn clat_version() -> semver::Version {
    env!("CARGO_PKG_VERSION").parse().expect("Cargo has checked it")
}

/// This build's target, as artifacts and releases name it.
fn target() -> String {
    let system = match () {
        () if cfg!(target_os = "macos") => "apple-darwin",
        () if cfg!(target_env = "musl") => "unknown-linux-musl",
        () => "unknown-linux-gnu",
    };
    format!("{}-{system}", std::env::consts::ARCH)
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}
