//! The code that wasmtime generates from the ABI.

#![allow(unreachable_pub)]

wasmtime::component::bindgen!({ path: "../../wit", world: "imports" });

pub(crate) use self::clat::plugin::types::{Error, Reply};
pub(crate) use self::clat::plugin::{
    agents, call, children, clock, config, files, history, http, images, log, model, process,
    programs, progress, repository, run, scan, session, snapshots, state, store, transcripts, user,
    worktrees,
};

pub(crate) mod describe {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "describe-export",
        with: { "clat:plugin/types": super::clat::plugin::types },
    });
}

pub(crate) mod tools {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "tools-export",
        with: { "clat:plugin/types": super::clat::plugin::types },
    });
}

pub(crate) mod commands {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "commands-export",
        with: { "clat:plugin/types": super::clat::plugin::types },
    });
}

pub(crate) mod compaction {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "compaction-export",
        with: { "clat:plugin/types": super::clat::plugin::types },
    });
}

pub(crate) mod hooks {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "hooks-export",
        with: { "clat:plugin/types": super::clat::plugin::types },
    });
}
