//! `clat demo`: the real kernel and tools, driven by a script in place of a model.

mod model;

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use clat_exec::{Exit, Options};
use clat_protocol::SessionChoice;
use clat_runtime::{Reach, Storage, Trust, WorkspaceSetup};

use crate::local;

const PROMPT: &str = "The tests fail. Find out why and fix it.";
/// In shell, the one language that every machine has.
const PROJECT: &[(&str, &str)] = &[
    ("calendar.sh", include_str!("project/calendar.sh")),
    ("test.sh", include_str!("project/test.sh")),
];

pub(crate) fn run() -> Result<Exit> {
    let scratch =
        tempfile::Builder::new().prefix("clat-demo-").tempdir().context("cannot make a folder")?;
    let folder = scratch.path().join("project");
    fs::create_dir(&folder)?;
    for (name, text) in PROJECT {
        fs::write(folder.join(name), text)?;
    }
    eprintln!(
        "The model in this demo is scripted, and nothing uses the network. The tools, the\n\
         sandbox, the permission checks and the journal are real, in a throwaway project.\n\n> {PROMPT}\n"
    );

    let options = Options { yes: true, ..Options::default() };
    let storage = Storage::inspect(&scratch.path().join("storage"))?;
    let runtime =
        local::runtime(storage, clat_bundle::packages().into(), options.client("clat demo"))?;
    let setup = WorkspaceSetup::new(Trust::Granted, Arc::new(model::Scripted::new()));
    crate::block_on(async {
        let client = local::open(&runtime, &folder, setup, SessionChoice::New, Reach::OneProject)
            .await?
            .client;
        Ok(clat_exec::run(&client, PROMPT.into(), (options, None), crate::signals::interrupt()?)
            .await)
    })
}
