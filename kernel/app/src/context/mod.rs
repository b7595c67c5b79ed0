//! What the model is sent, and how it is made to fit.
//!
//! A [`Plan`] is the next request: the history's projection, with its tokens by part. Past the
//! pressure line old results are pruned, and when that is not enough a component compacts.

mod compaction;
mod estimate;
mod lessons;
mod port;
mod projection;
mod request;
mod spending;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_journal::Author;
use clat_journal::event::Route;
use clat_protocol::{ContextUsage, Item, ToolSpec};
use clat_provider::Model;
use tokio_util::sync::CancellationToken;

use self::estimate::Scale;
pub(crate) use self::lessons::Lessons;
use self::projection::{Projection, Rules};
pub(crate) use self::request::Prepared;
use self::spending::Spending;
use crate::kernel::Kernel;
use crate::session::Session;

/// For a model that nothing is known of, until its server says otherwise.
const ASSUMED_WINDOW: u64 = 128 << 10;
const MAX_RESERVE: u64 = 32 << 10;
/// The least room that a reply is of use in.
const MIN_REPLY: u64 = 128;

/// One run's view of a session, or one command's.
pub(crate) struct Context {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) session: Session,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) spending: Arc<Spending>,
    pub(crate) cancel: CancellationToken,
    /// The raw tokens of the instructions, and of the tools.
    fixed: [u64; 2],
    setbacks: Mutex<Setbacks>,
}

#[derive(Default)]
struct Setbacks {
    /// The server has just refused a request as too long, so the window is no guess.
    overflowed: bool,
    /// The request's tokens when a compaction last failed.
    compaction_failed_at: Option<u64>,
}

pub(crate) struct Plan {
    pub(crate) usage: ContextUsage,
    projection: Projection,
    /// The seq and author of each item.
    nodes: Vec<(u64, Author)>,
    scale: Scale,
    /// What the history may take before it is compacted.
    room: u64,
}

impl Context {
    pub(crate) fn new(
        kernel: Arc<Kernel>,
        session: Session,
        model: Arc<dyn Model>,
        spend_limit: u64,
    ) -> Arc<Self> {
        let sees = model.info().images == Some(true);
        let offered = kernel.host.tools().iter().filter(|tool| sees || !tool.needs_vision);
        let tools: Arc<[_]> = offered.map(|tool| tool.spec.clone()).collect();
        let context = Self {
            fixed: [estimate::text(&kernel.instructions), estimate::tools(&tools)],
            tools,
            spending: Arc::new(Spending::new(model.info().spend_limit.unwrap_or(spend_limit))),
            cancel: CancellationToken::new(),
            setbacks: Mutex::default(),
            kernel,
            session,
            model,
        };
        context.recall();
        Arc::new(context)
    }

    /// For work that follows a run, and is charged to it.
    pub(crate) fn sequel(&self, cancel: CancellationToken) -> Arc<Self> {
        let Self { kernel, session, model, tools, spending, .. } = self;
        let (kernel, session, model) = (Arc::clone(kernel), session.clone(), Arc::clone(model));
        let (tools, spending, setbacks) =
            (Arc::clone(tools), Arc::clone(spending), Mutex::default());
        Arc::new(Self {
            kernel,
            session,
            model,
            tools,
            spending,
            cancel,
            fixed: self.fixed,
            setbacks,
        })
    }

    pub(crate) fn route(&self) -> Route {
        Route {
            provider: self.model.info().provider.clone(),
            model: self.model.info().model.clone(),
        }
    }

    /// It changes nothing.
    pub(crate) fn plan(&self) -> Plan {
        let (window, scale, info) = (self.window(), self.scale(), self.model.info());
        let reserve =
            (window / 10).min(MAX_RESERVE).min(info.max_output_tokens.unwrap_or(u64::MAX));
        let line = Some(window * 4 / 5 / 1024 * 1024)
            .filter(|&line| line >= 4096)
            .unwrap_or(window * 4 / 5);
        let [instructions, tools] = self.fixed;
        let room = (line - reserve).saturating_sub(scale.tokens(instructions + tools));

        let (state, lessons) = (self.session.recorder.state(), self.session.lessons());
        let rules = Rules {
            room: scale.raw(room),
            steady_room: (line - reserve).saturating_sub(instructions + tools),
            max_images: if info.images == Some(false) { 0 } else { info.max_images },
            lost_images: &lessons.findings.lost_images,
            replay_from: lessons.replay_from,
            pruned_batches: lessons.pruned_batches,
        };
        let projection = projection::project(&state.surface, &rules);
        let images = projection.items.iter().map(|item| estimate::images(item.images())).sum();
        let [instructions, tools, history, images] =
            [instructions, tools, projection.tokens.saturating_sub(images), images]
                .map(|raw| scale.tokens(raw));
        let usage = ContextUsage { instructions, tools, history, images, reserve, window };
        Plan {
            usage,
            projection,
            nodes: state.surface.iter().map(|node| (node.seq, node.author)).collect(),
            scale,
            room,
        }
    }

    /// What the server has shown wins over what the user or the catalogue says.
    fn window(&self) -> u64 {
        let lessons = self.session.lessons();
        let stated = lessons.findings.window.map(|stated| stated.tokens);
        let shown = stated.into_iter().chain(lessons.guessed_window).min();
        shown.or(self.model.info().context_tokens).unwrap_or(ASSUMED_WINDOW)
    }

    /// Only such a window is reason enough not to send a request.
    fn certain_window(&self) -> Option<u64> {
        let overflowed = self.setbacks().overflowed;
        overflowed.then(|| self.window()).or(self.model.info().context_tokens)
    }

    fn scale(&self) -> Scale {
        Scale::new(self.session.lessons().findings.measure)
    }

    fn setbacks(&self) -> MutexGuard<'_, Setbacks> {
        self.setbacks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Plan {
    fn tokens(&self, items: &[Arc<Item>]) -> u64 {
        self.scale.tokens(items.iter().map(|item| estimate::item(item)).sum())
    }

    fn is_over_line(&self) -> bool {
        self.usage.history + self.usage.images > self.room
    }

    fn fits(&self, window: u64) -> bool {
        self.usage.input() + MIN_REPLY <= window
    }
}
