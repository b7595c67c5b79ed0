//! CLAT beside other programs: `cargo test --workspace --test interop`. It needs cargo, npm,
//! python3 with pytest and uv, curl, clangd, pyright, and access to the package registries.

mod dsh;
mod language_servers;
mod llama;
mod sdks;
mod sqlite;
mod toolchains;

use clat_testkit::Scenario;

fn scenario() -> Scenario {
    Scenario::new(env!("CARGO_BIN_EXE_clat"))
}
