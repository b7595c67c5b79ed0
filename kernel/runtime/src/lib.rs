//! What runs sessions on this machine.
//!
//! A [`Runtime`] has the engine and the storage root. It opens a [`Workspace`] for each project,
//! with that project's fence, trust and MCP servers. A workspace holds any number of open
//! [`LocalSession`]s, which all run at once, in the main checkout or in worktrees. A [`Router`]
//! joins a workspace to other projects and processes. Frontends reach all these only through the
//! protocol's handles.
//!
//! The rest is for commands that open no session, such as `clat session list`.

mod archive;
mod checkouts;
mod confinement;
mod doctor;
mod import;
mod model_selection;
mod preferences;
mod router;
mod rules;
mod runtime;
mod session;
mod storage;
mod unseen;
mod workspace;

pub use clat_agent::{RunLimits, check_image_count};
pub use clat_host::{Owners, PackageSet};
pub use clat_journal::Fork;
pub use clat_mcp::{Entry, OAuth, ServerBook, Servers};

pub use self::archive::{Archive, Location, Scope};
pub use self::doctor::{diagnose, servers_of, survey_servers};
pub use self::import::{Import, Offer};
pub use self::preferences::PreferenceBook;
pub use self::router::{Reach, Router};
pub use self::rules::RuleBook;
pub use self::runtime::{Runtime, RuntimeSetup, Trust, WorkspaceSetup, owners};
pub use self::session::LocalSession;
pub use self::storage::{ProjectStorage, Storage};
pub use self::workspace::Workspace;
pub use clat_process::{Git, allow_descriptors, install_apparmor_profile};
pub use clat_worktree::{Worktree, WorktreeError, WorktreeInfo};
