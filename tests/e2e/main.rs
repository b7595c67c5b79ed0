//! Behaviour tests, all in one binary, since linking wasmtime is slow. They drive
//! the real `clat` or the real facade, with real components and a scripted model.

mod architecture;
mod commands;
mod edits;
mod exec;
mod facade;
mod history;
mod isolation;
mod journal;
mod patches;
mod permissions;
mod reading;
mod retries;
mod search;
mod streams;
mod terminal;
mod tool_calls;

use clat_testkit::Scenario;

fn scenario() -> Scenario {
    Scenario::new(env!("CARGO_BIN_EXE_clat"))
}
