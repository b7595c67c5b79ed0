//! CLAT beside other programs: `cargo test --workspace --test interop`. It needs the programs
//! that `.ci/run` installs on the `PATH`, and access to the package registries.

mod dsh;
mod dsh_client;
mod dsh_formats;
mod dsh_handle;
mod dsh_host;
mod home_toolchains;
mod language_servers;
mod llama;
mod mcp;
mod ollama;
mod plugins;
#[cfg(target_os = "linux")]
mod relay;
mod sdks;
mod sqlite;
mod toolchains;
mod undo;

use clat_testkit::Scenario;

fn scenario() -> Scenario {
    Scenario::new(env!("CARGO_BIN_EXE_clat"))
}
