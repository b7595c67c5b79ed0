//! The flags of `clat serve`, and its wiring.

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use clat_exec::Exit;
use clat_market::{Market, MarketBook};
use clat_profiles::ModelBook;
use clat_protocol::ClientOptions;
use clat_protocol::{Error, Rule};
use clat_runtime::{Reach, RuleBook, Storage, Trust, WorkspaceSetup};
use clat_serve::{Catalogue, Credentials, Setup};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use serde_json::{Value, json};

use crate::{flags, local, plugin};

/// A tool's call has a thread for as long as it waits, and no session may have to wait for one.
const MAX_CALLS_AT_ONCE: usize = 16_384;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// 0 lets the system choose
    #[arg(long, default_value_t = 2691)]
    port: u16,
    /// Use this token in this process, and leave the saved one alone. `ps` shows it to other users
    #[arg(long, value_parser = token, conflicts_with = "rotate_token")]
    token: Option<String>,
    /// Replace the saved token, which unpairs every browser
    #[arg(long)]
    rotate_token: bool,
    /// Also take tasks from the paired users of this messenger
    #[arg(long, value_name = "MESSENGER", value_parser = ["wechat"])]
    im: Option<String>,
    /// Open the session that you last worked in here, in place of a new one
    #[arg(long = "continue", short = 'c')]
    continue_latest: bool,
    /// What may happen without asking in the first session [default: workspace-write]
    #[arg(long, value_parser = flags::modes())]
    mode: Option<clat_protocol::Mode>,
    #[command(flatten)]
    model: flags::ModelChoice,
    #[command(flatten)]
    folder: flags::Folder,
}

pub(crate) fn run(arguments: Arguments) -> Result<Exit> {
    let (root, port) = (crate::storage_root()?, arguments.port);
    let storage = Storage::inspect(&root)?;
    arguments.folder.check_trust(&storage)?;
    let profiles = ModelBook::new(storage.root.clone());
    let model = profiles.route_or_unset(arguments.model.name.as_deref())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}, so choose another with --port"))?;
    listener.set_nonblocking(true)?;

    let remote = crate::wechat::remote()?;
    let remote = if arguments.im.is_some() { remote.receiving()? } else { remote };

    clat_runtime::allow_descriptors();
    let mut tasks = tokio::runtime::Builder::new_multi_thread();
    let tasks =
        tasks.worker_threads(2).max_blocking_threads(MAX_CALLS_AT_ONCE).enable_all().build()?;
    let runtime =
        local::runtime(storage, plugin::package_set(), ClientOptions::interactive("clat serve"))?;
    let client = tasks.block_on(async {
        let setup = WorkspaceSetup {
            model_choice: arguments.model.name,
            folders: arguments.folder.further.paths,
            ..WorkspaceSetup::new(Trust::Granted, model)
        };
        let choice = local::session_choice(None, arguments.continue_latest);
        let opened =
            local::open(&runtime, &arguments.folder.path, setup, choice, Reach::TrustedProjects);
        let client = opened.await?.client;
        clat_exec::warn(runtime.root().take_notices());
        local::set_mode(&client, arguments.mode).await.map(|()| client)
    })?;
    let place = if arguments.token.is_some() {
        "that you gave".into()
    } else {
        format!("in {}", root.join("web-token").display())
    };
    let token = arguments.token.map_or_else(
        || runtime.root().web_token(&clat_serve::new_token(), arguments.rotate_token),
        Ok,
    )?;

    let stop = crate::signals::interrupt()?;
    crate::print(&format!("http://{}\n", listener.local_addr()?))?;
    eprintln!("Open that address, and pair with the token {place}. Ctrl+C stops the server.");
    let credentials = match Credentials::new(token) {
        // A log must not hold even a code.
        credentials if io::stderr().is_terminal() => {
            credentials.with_pairing(|code| eprintln!("Or pair one browser with the code {code}"))
        }
        credentials => credentials,
    };
    let setup =
        Setup { client, profiles, remote, credentials, catalogue: Box::new(Listings(root)) };
    let served =
        tasks.block_on(async { clat_serve::serve(setup, listener.try_into()?, stop).await });
    tasks.shutdown_background();
    Ok(served.map(|()| Exit::Success)?)
}

fn token(given: &str) -> Result<String, &'static str> {
    let is_sound = !given.is_empty() && given.bytes().all(|byte| byte.is_ascii_graphic());
    is_sound.then(|| given.into()).ok_or("a token is ASCII letters, digits and punctuation")
}

/// With the storage root.
struct Listings(std::path::PathBuf);

impl Catalogue for Listings {
    fn rules(&self) -> Result<Vec<Rule>, Error> {
        RuleBook::open(&self.0)?.list()
    }

    fn remove_rule(&self, rule: &Rule) -> Result<(), Error> {
        RuleBook::open(&self.0)?.remove(rule)
    }

    fn plugins(&self) -> BoxFuture<'_, Result<Value, String>> {
        let list = || {
            plugin::store()
                .map(|store| json!({ "plugins": store.list(), "problems": store.problems() }))
        };
        tokio::task::spawn_blocking(list)
            .map(|listed| {
                listed.map_err(Into::into).flatten().map_err(|error| format!("{error:#}"))
            })
            .boxed()
    }

    fn markets(&self) -> BoxFuture<'_, Result<Value, String>> {
        let list = async {
            let book = MarketBook::open(&self.0)?;
            let infos = book.list()?;
            let visits = join_all(infos.iter().map(|info| book.visit(info))).await;
            let problems = visits.iter().flat_map(|visit| match visit {
                Ok(market) => market.notices.clone(),
                Err(error) => vec![format!("{error:#}")],
            });
            let packages: Vec<_> = visits.iter().flatten().flat_map(Market::packages).collect();
            anyhow::Ok(
                json!({ "markets": infos, "packages": packages, "problems": problems.collect::<Value>() }),
            )
        };
        list.map(|listed| listed.map_err(|error| format!("{error:#}"))).boxed()
    }
}
