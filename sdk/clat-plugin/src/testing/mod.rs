//! A fake CLAT, for tests under plain `cargo test`.
//!
//! A [`Host`] keeps a project in memory, and answers commands, requests and questions as the test
//! has told it to. It touches no real file, program or server, and checks no capability.
//!
//! ```
//! use clat_plugin::{Reply, Result, files, json, testing::Host, tool};
//!
//! clat_plugin::export!(tools: [size]);
//!
//! /// Tell a file's size.
//! #[tool(effect = Read)]
//! fn size(path: String) -> Result<Reply> {
//!     Ok(Reply::text(format!("{} bytes", files::read(&path)?.bytes.len())))
//! }
//!
//! # fn main() {
//! let host = Host::of(Component).file("a.txt", "four");
//! assert_eq!(host.call("size", json!({ "path": "a.txt" })).unwrap().as_text(), "4 bytes");
//! assert!(host.call("size", json!({ "path": "b.txt" })).is_err());
//! # }
//! ```

// The documentation shows the real imports, with the ABI's comments.
#![cfg_attr(doc, allow(dead_code, unused_imports))]
// Each fake is as public as the import that it stands for.
#![allow(unreachable_pub)]

mod absent;
mod actions;
mod project;
mod services;
mod world;

use std::marker::PhantomData;

use serde_json::Value;

use self::world::{World, inside, world};
use crate::bindings::clat::plugin::http::{Request, Response};
use crate::bindings::commands_export::exports::clat::plugin::commands;
use crate::bindings::hooks_export::exports::clat::plugin::hooks;
use crate::bindings::tools_export::exports::clat::plugin::tools;
use crate::tool::Plugin;
use crate::{Effect, Reply, Result, approval};

/// What stands in for the generated imports. Each module has the real one's types.
pub(crate) mod imports {
    pub use super::absent::{
        agents, children, history, images, run, snapshots, transcripts, worktrees,
    };
    pub use super::actions::{call, http, model, process, programs};
    pub use super::project::{files, repository, scan};
    pub use super::services::{clock, config, log, progress, session, state, store, user};
}

/// CLAT as one test sees it. The plugin's functions reach it when they are called directly too.
pub struct Host<P>(PhantomData<P>);

/// What the plugin finds.
impl<P: Plugin> Host<P> {
    /// An empty project, where all is approved. `Component` is what [`export!`](crate::export) defines.
    pub fn of(_component: P) -> Self {
        world(|it| *it = World::default());
        Self(PhantomData)
    }

    fn with(self, change: impl FnOnce(&mut World)) -> Self {
        world(change);
        self
    }

    pub fn file(self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(|it| drop(it.files.insert(inside(path), bytes.into())))
    }

    /// The user's settings for the plugin.
    pub fn config(self, settings: Value) -> Self {
        self.with(|it| it.config = Some(settings))
    }

    /// Sets the clock, which stands still.
    pub fn time_ms(self, since_1970: u64) -> Self {
        self.with(|it| it.now_ms = since_1970)
    }

    /// How a script or a configured program ends, and what it prints.
    pub fn program(self, script: &str, exit_code: i32, output: &str) -> Self {
        self.with(|it| drop(it.programs.insert(script.into(), (exit_code, output.into()))))
    }

    pub fn response(self, url: &str, status: u16, body: impl Into<Vec<u8>>) -> Self {
        let response = Response {
            url: url.into(),
            status,
            headers: Vec::new(),
            body: body.into(),
            is_cut: false,
        };
        self.with(|it| drop(it.responses.insert(url.into(), response)))
    }

    /// What another tool returns.
    pub fn tool(self, name: &str, result: &str) -> Self {
        self.with(|it| drop(it.tools.insert(name.into(), result.into())))
    }

    /// The model's next answer.
    pub fn model_says(self, answer: &str) -> Self {
        self.with(|it| it.model_answers.push_back(answer.into()))
    }

    /// The person's answers to the next form. A form with none left is declined.
    pub fn user_says(self, answers: &[&str]) -> Self {
        self.with(|it| {
            it.user_answers.push_back(answers.iter().map(|&answer| answer.into()).collect())
        })
    }

    /// Every approval is denied.
    pub fn denying(self) -> Self {
        self.with(|it| it.denies = true)
    }
}

/// Running the plugin as CLAT does.
impl<P: Plugin> Host<P> {
    /// A tool that acts runs twice, as [`approve`](crate::approve) explains.
    pub fn call(&self, tool: &str, arguments: Value) -> Result<Reply> {
        let acts = P::TOOLS.iter().any(|it| it.name == tool && it.effect >= Effect::Network);
        let prepared = if acts {
            <P as tools::Guest>::prepare(tool.into(), arguments.to_string())
        } else {
            Ok(())
        };
        let reply =
            prepared.and_then(|()| <P as tools::Guest>::call(tool.into(), arguments.to_string()));
        approval::forget();
        reply.map(Reply)
    }

    /// A slash command, by its name and the rest of its line.
    pub fn command(&self, name: &str, arguments: &str) -> Result<Reply> {
        <P as commands::Guest>::run(name.into(), arguments.into()).map(Reply)
    }

    /// A hook, by its name and event in `wit/hooks.wit`. It panics if the plugin has no such hook.
    pub fn hook(&self, name: &str, event: Value) -> Result<Value> {
        assert!(
            P::HOOKS.iter().any(|hook| hook.name() == name),
            "the plugin exports no hook {name}"
        );
        crate::hooks::read(&<P as hooks::Guest>::on(name.into(), event.to_string())?)
    }
}

/// What the plugin has done.
impl<P> Host<P> {
    /// The file as it now is.
    pub fn read(&self, path: &str) -> Option<String> {
        world(|it| Some(String::from_utf8_lossy(it.files.get(&inside(path))?).into()))
    }

    /// The scripts and programs that it has run.
    pub fn programs_run(&self) -> Vec<String> {
        world(|it| it.jobs.clone())
    }

    pub fn requests(&self) -> Vec<Request> {
        world(|it| it.requests.clone())
    }

    pub fn progress(&self) -> Vec<String> {
        world(|it| it.progress.clone())
    }

    pub fn warnings(&self) -> Vec<String> {
        world(|it| it.warnings.clone())
    }

    /// Its item in the status line.
    pub fn status(&self) -> Option<String> {
        crate::state::load(crate::reply::STATUS_ITEM)
    }
}
