//! Packs the binary's relocations where the C library can read that form. Unpacked they are
//! 3 MB, all read at each start.

use std::env::var;
use std::process::Command;

const FIRST_GLIBC: u32 = 36;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|output| output.stdout);
    let said = String::from_utf8(said.unwrap_or_default()).unwrap_or_default();
    let minor = said.trim().strip_prefix("glibc 2.").and_then(|minor| minor.parse::<u32>().ok());
    if var("HOST") == var("TARGET") && minor.is_some_and(|minor| minor >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
