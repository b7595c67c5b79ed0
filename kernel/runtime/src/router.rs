//! Takes a client to any session: one of its own project, of another project, or in another process.
//! It also lets other processes reach the sessions that are open here.

use std::path::Path;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use clat_agent::blocking;
use clat_protocol::{
    Error, ErrorKind, HistoryPage, LiveSession, Pending, SessionChoice, SessionHandle, SessionInfo,
    WorkspaceHandle,
};
use clat_socket::{Listener, OpenSessions, RemoteSession, Survey};
use futures_util::future::join_all;
use parking_lot::Mutex;

use crate::archive::{Archive, Location, Scope};
use crate::checkouts::Additions;
use crate::runtime::{Runtime, Trust, WorkspaceSetup};
use crate::workspace::{REST_CHECK, Workspace};

pub struct Router {
    runtime: Runtime,
    home: Arc<Workspace>,
    /// It may open sessions in every trusted project.
    holds_all_projects: bool,
    others: Mutex<Vec<Arc<Workspace>>>,
    /// Held while another project opens, so that it opens once.
    opening: tokio::sync::Mutex<()>,
    /// One for each time that such a session was opened.
    remotes: Mutex<Vec<Arc<RemoteSession>>>,
    listener: Mutex<Option<Listener>>,
}

/// Where a router may open sessions. It attaches to live ones wherever they are.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    OneProject,
    TrustedProjects,
}

impl Router {
    /// Opens a project with its first session, which the caller holds. For a person, that may be one
    /// which another process has open.
    pub async fn start(
        runtime: &Runtime,
        folder: &Path,
        setup: WorkspaceSetup,
        choice: SessionChoice,
        reach: Reach,
    ) -> Result<(Arc<Self>, Arc<dyn SessionHandle>), Error> {
        let open = |choice: SessionChoice| {
            let (runtime, folder, setup) = (runtime.clone(), folder.to_owned(), setup.clone());
            blocking(move || runtime.open(&folder, setup, &choice))
        };
        match open(choice.clone()).await {
            Err(error) if error.kind == ErrorKind::Busy && runtime.client().is_interactive => {}
            opened => {
                return opened.map(|(home, first)| (Self::new(runtime, home, reach), first as _));
            }
        }
        let (home, unused) = open(SessionChoice::New).await?;
        let router = Self::new(runtime, home, reach);
        let session = router.select(choice).await?;
        router.release(&*unused).await?;
        Ok((router, session))
    }

    fn new(runtime: &Runtime, home: Arc<Workspace>, reach: Reach) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.clone(),
            home,
            holds_all_projects: reach == Reach::TrustedProjects,
            others: Mutex::default(),
            opening: Default::default(),
            remotes: Mutex::default(),
            listener: Mutex::default(),
        })
    }

    /// Lets other processes attach, unless it does already. It needs to be in a Tokio runtime.
    pub fn listen(self: &Arc<Self>) -> Result<(), Error> {
        if self.listener.lock().is_some() {
            return Ok(());
        }
        let (root, this) = (self.runtime.root(), Arc::downgrade(self) as Weak<dyn OpenSessions>);
        let listener = Listener::start(root, this).map_err(|error| {
            let folder = root.sockets();
            Error::invalid(format!(
                "nobody can attach, as {} takes no socket: {error}",
                folder.display()
            ))
        })?;
        *self.listener.lock() = Some(listener);
        Ok(())
    }

    /// Returns once nobody holds a session here, and none has work left.
    pub async fn until_unused(&self) {
        while !self.workspaces().iter().all(|workspace| workspace.is_unused()) {
            tokio::time::sleep(REST_CHECK).await;
        }
    }

    fn workspaces(&self) -> Vec<Arc<Workspace>> {
        [std::slice::from_ref(&self.home), &self.others.lock()].concat()
    }

    fn having(&self, id: &str) -> Option<Arc<Workspace>> {
        self.workspaces().into_iter().find(|workspace| workspace.find_open(id).is_some())
    }

    fn of_project(&self, project: &str) -> Option<Arc<Workspace>> {
        self.workspaces().into_iter().find(|workspace| workspace.project() == project)
    }

    async fn locate(&self, id: &str) -> Result<Location, Error> {
        let (archive, id) = (Archive::of(self.home.shared.storage.clone()), id.to_owned());
        blocking(move || archive.locate(&id)).await
    }

    async fn reach(
        &self,
        choice: SessionChoice,
        is_selected: bool,
    ) -> Result<Arc<dyn SessionHandle>, Error> {
        let open = if let SessionChoice::Id(id) = &choice { self.having(id) } else { None };
        if let Some(workspace) = open {
            return Ok(workspace.hold(choice, is_selected).await?);
        }
        let Some(id) = self.home.resolve(&choice).await? else {
            let project = match &choice {
                SessionChoice::NewIn { project: Some(project), .. } => project,
                _ => self.home.project(),
            };
            return self.hold_in(project, choice.clone(), is_selected).await;
        };
        let Location { project, holder, .. } = self.locate(&id).await?;
        let is_elsewhere =
            |holder: &u32| *holder != std::process::id() && self.runtime.client().is_interactive;
        if let Some(holder) = holder.filter(is_elsewhere) {
            match Survey::take(self.runtime.root()).await.attach(&id, holder).await {
                Ok(session) => return Ok(self.remotes.lock().push_mut(session.into()).clone()),
                Err(refusal) => {
                    // It may have been closing just then.
                    let opened = self.hold_stored(&project, id, is_selected).await;
                    return opened
                        .map_err(|it| if it.kind == ErrorKind::Busy { refusal } else { it });
                }
            }
        }
        self.hold_stored(&project, id, is_selected).await
    }

    /// The home workspace refuses another project's session, and says where that belongs.
    async fn hold_stored(
        &self,
        project: &str,
        id: String,
        is_selected: bool,
    ) -> Result<Arc<dyn SessionHandle>, Error> {
        let may_go = self.holds_all_projects && self.runtime.root().is_trusted(project)?;
        let project = if may_go { project } else { self.home.project() };
        self.hold_in(project, SessionChoice::Id(id), is_selected).await
    }

    async fn hold_in(
        &self,
        folder: &str,
        choice: SessionChoice,
        is_selected: bool,
    ) -> Result<Arc<dyn SessionHandle>, Error> {
        if let Some(workspace) = self.of_project(folder) {
            return Ok(workspace.hold(choice, is_selected).await?);
        } else if !self.holds_all_projects {
            return Err(Error::invalid(format!(
                "that takes a session in {folder}; start CLAT there"
            )));
        }
        let _alone = self.opening.lock().await;
        let project = self.runtime.storage().project(folder.as_ref())?.project;
        if let Some(workspace) = self.of_project(&project) {
            return Ok(workspace.hold(choice, is_selected).await?);
        }
        let (runtime, model) = (self.runtime.clone(), Arc::clone(&self.home.shared.model));
        let open = move || {
            runtime.open_with(
                project.as_ref(),
                Trust::Remembered,
                model,
                Additions::default(),
                &choice,
            )
        };
        let (workspace, session) = blocking(open).await?;
        self.others.lock().push(workspace);
        Ok(session)
    }
}

impl WorkspaceHandle for Router {
    fn project(&self) -> &str {
        self.home.project()
    }

    fn is_trusted(&self) -> bool {
        self.home.is_trusted()
    }

    fn account(&self) -> Pending<'_, clat_protocol::Account> {
        self.home.account()
    }

    fn trust(&self) -> Pending<'_, ()> {
        Box::pin(async move { self.home.trust().await })
    }

    fn open(&self, choice: SessionChoice) -> Pending<'_, Arc<dyn SessionHandle>> {
        Box::pin(async move { self.reach(choice, false).await })
    }

    fn release<'a>(&'a self, session: &'a dyn SessionHandle) -> Pending<'a, ()> {
        Box::pin(async move {
            let is_it =
                |remote: &mut Arc<RemoteSession>| std::ptr::addr_eq(Arc::as_ptr(remote), session);
            for remote in self.remotes.lock().extract_if(.., is_it) {
                remote.disconnect();
            }
            match self.having(session.id()) {
                Some(workspace) => workspace.release(session).await,
                None => Ok(()),
            }
        })
    }

    fn select(&self, choice: SessionChoice) -> Pending<'_, Arc<dyn SessionHandle>> {
        Box::pin(async move { self.reach(choice, true).await })
    }

    fn live_runs(&self) -> Vec<SessionInfo> {
        self.workspaces().iter().flat_map(|workspace| workspace.live_runs()).collect()
    }

    fn sessions(&self, query: Option<String>) -> Pending<'_, Vec<SessionInfo>> {
        Box::pin(async move { self.sessions_in(self.home.project(), query).await })
    }

    fn projects(&self) -> Pending<'_, Vec<String>> {
        Box::pin(async move {
            let (root, home) = (self.runtime.root().clone(), self.home.project().to_owned());
            let holds_all = self.holds_all_projects;
            blocking(move || {
                let mut projects = if holds_all { root.trusted_projects()? } else { Vec::new() };
                projects
                    .retain(|project| *project != home && std::path::Path::new(project).is_dir());
                projects.insert(0, home);
                Ok(projects)
            })
            .await
        })
    }

    fn sessions_in<'a>(
        &'a self,
        project: &'a str,
        query: Option<String>,
    ) -> Pending<'a, Vec<SessionInfo>> {
        Box::pin(async move {
            let archive = Arc::new(Archive::of(self.runtime.storage().project(project.as_ref())?));
            let mut listed = match self.of_project(project) {
                Some(workspace) => workspace.sessions(query).await?,
                None => {
                    let archive = Arc::clone(&archive);
                    blocking(move || archive.list(Scope::Project, query.as_deref().map(str::trim)))
                        .await?
                }
            };
            let is_elsewhere =
                |info: &SessionInfo| info.is_open() && self.having(&info.id).is_none();
            if listed.iter().any(is_elsewhere) {
                archive.add_live_states(&mut listed).await;
            }
            Ok(listed)
        })
    }

    fn overview(&self) -> Pending<'_, Vec<LiveSession>> {
        Box::pin(async move {
            let (own, others) =
                tokio::join!(self.live(), clat_socket::overview(self.runtime.root()));
            let (mut all, root) = ([own, others].concat(), self.runtime.root().clone());
            let mut ended = blocking(move || crate::unseen::list(&root)).await?;
            ended.retain(|row| all.iter().all(|live| live.info.id != row.info.id));
            all.append(&mut ended);
            Ok(LiveSession::arrange(all))
        })
    }

    fn delete<'a>(&'a self, id: &'a str) -> Pending<'a, ()> {
        Box::pin(async move {
            let stored = self.locate(id).await;
            let id = stored.as_ref().map_or(id, |location| &location.id).to_owned();
            if let Some(workspace) = self.having(&id) {
                if workspace.find_open(&id).is_some_and(|session| !session.is_at_rest()) {
                    return Err(
                        ErrorKind::Busy.because("it is at work; stop its run and its jobs first")
                    );
                }
                workspace.stop(&id).await?;
                // One that has had no prompt was only in memory.
                if stored.is_err() {
                    return Ok(());
                }
            }
            let archive = Archive::of(self.home.shared.storage.clone());
            blocking(move || archive.delete(&[id], |_| {})).await
        })
    }

    fn history_of<'a>(
        &'a self,
        id: &'a str,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Pending<'a, HistoryPage> {
        Box::pin(async move {
            let workspace = self.having(id).unwrap_or_else(|| Arc::clone(&self.home));
            workspace.history_of(id, before_seq, messages).await
        })
    }

    /// The copy stays in the original's project, if sessions can be opened there.
    fn fork<'a>(&'a self, id: &'a str, last_turn: Option<u32>) -> Pending<'a, String> {
        Box::pin(async move {
            if let Some(workspace) = self.having(id) {
                return workspace.fork(id, last_turn).await;
            }
            let may_stay = self.projects().await?.contains(&self.locate(id).await?.project);
            let (archive, id) = (Archive::of(self.home.shared.storage.clone()), id.to_owned());
            blocking(move || Ok(archive.fork(&id, last_turn, !may_stay)?.id)).await
        })
    }

    fn close(&self) -> Pending<'_, ()> {
        Box::pin(async move {
            for remote in std::mem::take(&mut *self.remotes.lock()) {
                remote.disconnect();
            }
            let workspaces = self.workspaces();
            let closed = join_all(workspaces.iter().map(|workspace| workspace.close())).await;
            let listener = self.listener.lock().take();
            if let Some(listener) = listener {
                listener.close().await;
            }
            closed.into_iter().collect()
        })
    }
}

#[async_trait]
impl OpenSessions for Router {
    fn list(&self) -> Vec<SessionInfo> {
        self.workspaces().iter().flat_map(|workspace| workspace.infos()).collect()
    }

    async fn live(&self) -> Vec<LiveSession> {
        join_all(self.workspaces().iter().map(|workspace| workspace.live())).await.concat()
    }

    fn hold(&self, id: &str) -> Result<Arc<dyn SessionHandle>, Error> {
        let held = self.workspaces().iter().find_map(|workspace| workspace.hold_open(id));
        Ok(held.ok_or_else(Error::closed)?)
    }

    async fn let_go(&self, session: &dyn SessionHandle) -> Result<(), Error> {
        self.release(session).await
    }

    async fn stop(&self, id: &str) -> Result<(), Error> {
        self.having(id).ok_or_else(Error::closed)?.stop(id).await
    }
}
