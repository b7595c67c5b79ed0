//! Gives a component the imports that its manifest was granted, and no others.

use clat_wasi::Guest;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Result, bail};

use super::Imports;
use crate::Capabilities;
use crate::bindings::{
    agents, call, children, clock, config, files, history, http, images, log, model, process,
    programs, progress, repository, run, scan, session, snapshots, state, store, transcripts, user,
    worktrees,
};
use crate::capabilities::lacking;
use crate::inspect::{check_abi, check_versions};

type Own = HasSelf<Imports>;
type Add = fn(&mut Linker<Guest>, fn(&mut Guest) -> &mut Imports) -> Result<()>;

pub(crate) fn link(component: &Component, granted: &Capabilities) -> Result<InstancePre<Guest>> {
    check_abi(component)?;
    let (engine, signature) = (component.engine(), component.component_type());
    let (mut linker, mut names) = (Linker::new(engine), Vec::new());
    if signature.imports(engine).any(|(name, _)| name.starts_with("wasi:")) {
        clat_wasi::add_to_linker(&mut linker)?;
    }
    for (name, import) in signature.imports(engine).filter(|(name, _)| !name.starts_with("wasi:")) {
        let is_function = |item| matches!(item, ComponentItem::ComponentFunc(_));
        if let ComponentItem::ComponentInstance(instance) = import.ty
            && !instance.exports(engine).any(|(_, export)| is_function(export.ty))
        {
            continue;
        }
        names.push(name);
    }
    for add in admit(names, granted)? {
        add(&mut linker, Guest::state)?;
    }
    linker.instantiate_pre(component)
}

/// Fails as linking would, without the wait for a compiler.
pub(crate) fn check_imports(wasm: &[u8], granted: &Capabilities) -> Result<()> {
    let names = clat_engine::imports(wasm);
    check_versions(names.iter().map(String::as_str))?;
    if names.iter().any(|name| name.starts_with("wasi:http/")) {
        bail!(
            "it imports wasi:http, which CLAT does not have. With jco, build it with \
             `--disable http fetch-event`. To reach a host, use clat:plugin/http"
        );
    }
    admit(names.iter().map(String::as_str).filter(|name| !name.starts_with("wasi:")), granted)
        .map(drop)
}

/// How each of these interfaces is linked. An error names all that cannot be.
fn admit<'a>(names: impl IntoIterator<Item = &'a str>, granted: &Capabilities) -> Result<Vec<Add>> {
    let (mut adders, mut faults) = (Vec::new(), Vec::new());
    for name in names {
        let name = name.split('@').next().unwrap_or(name);
        match interface(name, granted) {
            Some((true, _, add)) => adders.push(add),
            Some((false, line, _)) => faults.push(lacking(&format!("it imports {name}"), line)),
            None => faults.push(format!("it imports {name}, which this CLAT does not have")),
        }
    }
    if !faults.is_empty() {
        bail!("{}", faults.join("; "));
    }
    Ok(adders)
}

/// Whether it was granted, the line of a manifest that grants it, and how it is linked.
fn interface(name: &str, may: &Capabilities) -> Option<(bool, &'static str, Add)> {
    Some(match name {
        "clat:plugin/clock" => (true, "", clock::add_to_linker::<_, Own>),
        "clat:plugin/config" => (true, "", config::add_to_linker::<_, Own>),
        "clat:plugin/log" => (true, "", log::add_to_linker::<_, Own>),
        "clat:plugin/progress" => (true, "", progress::add_to_linker::<_, Own>),
        "clat:plugin/files" => {
            (may.read_files, r#""readFiles": true"#, files::add_to_linker::<_, Own>)
        }
        "clat:plugin/repository" => {
            (may.read_files, r#""readFiles": true"#, repository::add_to_linker::<_, Own>)
        }
        "clat:plugin/scan" => (may.scan, r#""scan": true"#, scan::add_to_linker::<_, Own>),
        "clat:plugin/process" => {
            (may.process, r#""process": true"#, process::add_to_linker::<_, Own>)
        }
        "clat:plugin/state" => (may.state, r#""state": true"#, state::add_to_linker::<_, Own>),
        "clat:plugin/model" => {
            (may.sampling, r#""sampling": true"#, model::add_to_linker::<_, Own>)
        }
        "clat:plugin/session" => {
            (may.host_context, r#""hostContext": true"#, session::add_to_linker::<_, Own>)
        }
        "clat:plugin/images" => (may.images, r#""images": true"#, images::add_to_linker::<_, Own>),
        "clat:plugin/history" => {
            (may.history, r#""history": true"#, history::add_to_linker::<_, Own>)
        }
        "clat:plugin/transcripts" => {
            (may.transcripts, r#""transcripts": true"#, transcripts::add_to_linker::<_, Own>)
        }
        "clat:plugin/snapshots" => {
            (may.snapshots, r#""snapshots": true"#, snapshots::add_to_linker::<_, Own>)
        }
        "clat:plugin/store" => {
            (may.store.is_some(), r#""store": FILE"#, store::add_to_linker::<_, Own>)
        }
        "clat:plugin/user" => {
            (may.elicitation, r#""elicitation": true"#, user::add_to_linker::<_, Own>)
        }
        "clat:plugin/run" => (may.run, r#""run": true"#, run::add_to_linker::<_, Own>),
        "clat:plugin/programs" => {
            (may.programs.is_some(), r#""programs": FILE"#, programs::add_to_linker::<_, Own>)
        }
        "clat:plugin/http" => {
            (!may.hosts.is_empty(), r#""hosts": [HOST]"#, http::add_to_linker::<_, Own>)
        }
        "clat:plugin/agents" => (may.agents, r#""agents": true"#, agents::add_to_linker::<_, Own>),
        "clat:plugin/children" => {
            (may.children, r#""children": true"#, children::add_to_linker::<_, Own>)
        }
        "clat:plugin/worktrees" => {
            (may.worktrees, r#""worktrees": true"#, worktrees::add_to_linker::<_, Own>)
        }
        "clat:plugin/call" => {
            (!may.host_tools.is_empty(), r#""hostTools": [TOOL]"#, call::add_to_linker::<_, Own>)
        }
        _ => return None,
    })
}
