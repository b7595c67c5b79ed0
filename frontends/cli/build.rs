//! Has the linker lay the binary out for a quick start and little memory.

use std::env::var;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

const FIRST_GLIBC: u32 = 36;
/// How the names begin of the functions that an ordinary run uses. `tests/bench/hot_functions.py` writes it.
const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    pack_relocations();
    gather_hot_functions();
}

/// Where the C library can read that form. Unpacked they are 3 MB, all read at each start.
fn pack_relocations() {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|output| output.stdout);
    let said = String::from_utf8(said.unwrap_or_default()).unwrap_or_default();
    let minor = said.trim().strip_prefix("glibc 2.").and_then(|minor| minor.parse::<u32>().ok());
    if var("HOST") == var("TARGET") && minor.is_some_and(|minor| minor >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Linux maps 64 KiB around each page that runs, so scattered functions bring most of the binary
/// into memory. A list that is out of date only gathers fewer of them.
fn gather_hot_functions() {
    // Only `dist` is built for size, and only Rust's own linker for this target is known to take the script.
    let is_dist = var("OPT_LEVEL").is_ok_and(|level| level == "s");
    let has_own_linker = var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu")
        && var("RUSTC_LINKER").is_err()
        && !var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if !is_dist || !has_own_linker {
        return;
    }
    let mut script = String::from("SECTIONS { .text.hot : {\n");
    for name in HOT_FUNCTIONS.lines() {
        writeln!(script, "*(.text.{name}* .text.unlikely.{name}*)").unwrap();
    }
    script += "} } INSERT BEFORE .text;\n";
    let file = Path::new(&var("OUT_DIR").unwrap()).join("hot.ld");
    std::fs::write(&file, script).unwrap();
    println!("cargo::rustc-link-arg-bins=-T{}", file.display());
}
