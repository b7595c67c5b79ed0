//! `clat upgrade`, of a copy of the binary, from releases on loopback.

use clat_testkit::{Outcome, Scenario, Script, Site, assert_contains};

use super::{assert_refused, flip_last_byte, keygen, minisign, sha256};
use crate::scenario;

const SYSTEM: &str = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };

/// Returns the archive's path. Its `clat` is a script.
fn release(scenario: &Scenario, tag: &str, key: &str, comment: &str) -> String {
    let name = format!("clat-{tag}-{}-{SYSTEM}", std::env::consts::ARCH);
    let archive = format!("../site/download/{tag}/{name}.tar.gz");
    scenario.write("../site/latest/download/TAG", format!("{tag}\n"));
    scenario.write(&format!("{name}/clat"), format!("#!/bin/sh\necho clat {tag}\n"));
    scenario.sh(&format!("mkdir -p ../site/download/{tag}; tar czf {archive} {name}"));
    let checksum =
        format!("{}  {name}.tar.gz\n", sha256(&std::fs::read(scenario.path(&archive)).unwrap()));
    keygen(scenario, key);
    scenario.write(
        &format!("{archive}.sha256.minisig"),
        minisign(scenario, key, checksum.as_bytes(), comment),
    );
    scenario.write(&format!("{archive}.sha256"), checksum);
    archive
}

#[test]
fn only_a_later_release_with_the_right_signature_replaces_the_program() {
    let scenario = scenario();
    let (site, binary) = (Site::serve(scenario.path("../site")), env!("CARGO_BIN_EXE_clat"));
    scenario.sh(&format!("ln {binary} ../clat || cp {binary} ../clat"));
    let upgrade = |flags: &str| -> Outcome {
        let script = format!("../clat upgrade --from {} --key ../maker.pub {flags}", site.url);
        scenario.clat(Script::new()).under(&["sh", "-c", &script]).run()
    };
    assert_refused(scenario.command(&["upgrade"]), "this build names no place to upgrade from");

    release(&scenario, "v0.0.1", "maker", "clat v0.0.1");
    assert_contains(upgrade("").succeeded().stdout, "is up to date");
    release(&scenario, "v9.0.0", "thief", "clat v9.0.0");
    assert_refused(upgrade(""), "was made with another key");
    release(&scenario, "v9.0.0", "maker", "clat v9.0.0-old");
    assert_refused(upgrade(""), "was made for another release");
    let archive = release(&scenario, "v9.0.0", "maker", "clat v9.0.0");
    flip_last_byte(&scenario.path(&archive));
    assert_refused(upgrade(""), "does not match its SHA-256");
    scenario.write(&format!("{archive}.sha256"), "00  other.tar.gz");
    scenario.write(
        &format!("{archive}.sha256.minisig"),
        minisign(&scenario, "maker", b"00  other.tar.gz", "clat v9.0.0"),
    );
    assert_refused(upgrade(""), "is not that of clat-v9.0.0");

    release(&scenario, "v9.0.0", "maker", "clat v9.0.0");
    assert_contains(upgrade("--check").succeeded().stdout, "clat 9.0.0 is out");
    assert_contains(scenario.sh("../clat --version"), env!("CARGO_PKG_VERSION"));
    upgrade("").succeeded();
    assert_eq!(scenario.sh("../clat; ls -A .. | grep clat"), "clat v9.0.0\nclat\nclat.old\n");
}
