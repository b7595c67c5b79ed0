//! A guest that every later CLAT has to run. It imports and exports all of `clat:plugin@1.0.0`,
//! from a copy in `wit/` that never changes once it has been released.

#![cfg(target_arch = "wasm32")]
// The canonical ABI passes raw pointers.
#![allow(unsafe_code, unreachable_pub)]

use clat::plugin::types::{Error, Reply};
use clat::plugin::*;
use exports::clat::plugin::{commands, compaction, describe, hooks, tools};

wit_bindgen::generate!({ world: "frozen" });

struct Frozen;

export!(Frozen);

macro_rules! keep_imports {
    ($($function:path),*) => {
        std::hint::black_box([$($function as *const ()),*])
    };
}

impl describe::Guest for Frozen {
    fn describe() -> String {
        keep_imports![
            files::project,
            files::storage_root,
            files::stat,
            files::read,
            files::read_range,
            files::propose,
            files::commit,
            scan::entries,
            scan::find,
            process::propose,
            process::start,
            process::wait,
            process::read,
            process::propose_input,
            process::write,
            process::close_input,
            process::stop,
            process::jobs,
            state::reply_id,
            state::get,
            state::set,
            state::hold,
            model::context_tokens,
            model::count_tokens,
            model::sample,
            session::context,
            session::title,
            session::set_title,
            session::has_sandbox,
            session::next_request,
            session::latest,
            session::append,
            images::admit,
            images::recall,
            clock::now_ms,
            history::turns,
            history::changes,
            history::contents,
            store::load,
            store::save,
            user::ask,
            user::show,
            user::warn,
            run::is_active,
            run::is_narrowed,
            run::is_leased,
            run::ceilings,
            run::start,
            run::rewind,
            run::end,
            run::setback,
            programs::run,
            programs::serve,
            programs::send,
            programs::peek,
            programs::consume,
            programs::stop,
            http::propose,
            http::send,
            agents::run,
            call::tool,
            config::get,
            log::write
        ];
        r#"{
            "tools": [{"name": "stamp", "description": "Read f.", "parameters": {"type": "object"}, "effect": "read"}],
            "commands": [{"name": "thaw", "description": "Echo."}],
            "hooks": ["before_run"],
            "compaction": true
        }"#
        .into()
    }
}

impl tools::Guest for Frozen {
    fn prepare(_: String, _: String) -> Result<(), Error> {
        Ok(())
    }

    fn call(_: String, _: String) -> Result<Reply, Error> {
        Ok(reply(format!("f holds {}", String::from_utf8_lossy(&files::read("f")?.bytes))))
    }
}

impl commands::Guest for Frozen {
    fn run(_: String, arguments: String) -> Result<Reply, Error> {
        Ok(reply(format!("Thawed {arguments}")))
    }
}

impl hooks::Guest for Frozen {
    fn on(_: String, _: String) -> Result<String, Error> {
        Ok(r#"{"layers": [{"name": "frozen", "text": "It is cold.", "kind": "steady"}]}"#.into())
    }
}

impl compaction::Guest for Frozen {
    fn compact(_: String) -> Result<compaction::Summary, Error> {
        Ok(compaction::Summary { replaces: 1, text: "It snowed.".into() })
    }
}

fn reply(text: String) -> Reply {
    Reply { text, summary: None, views: Vec::new(), facts: None, journal_text: None }
}
