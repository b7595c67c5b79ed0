//! The scope of a child's run, and what ties it to its parent.

use std::collections::BTreeSet;
use std::sync::Arc;

use clat_host::{ChildKind, ChildTask, Tool};
use clat_permission::Policy;
use clat_profiles::{Model, ModelBook};
use clat_protocol::{Effect, Mode, ModelRole, Profile};

use super::{AutoRun, Delegation, RunScope, Work};
use crate::context::{ActiveModel, Layer, Lessons, Limit, Spending};

impl RunScope {
    /// Makes `blank`, a scope of the child's session, that of a run for this parent. Its tokens are
    /// a part of `pool`.
    pub(crate) fn delegate(
        self: &Arc<Self>,
        blank: &Self,
        package: &str,
        task: &ChildTask,
        pool: &Arc<Spending>,
    ) -> Result<Arc<Self>, String> {
        let limits = [task.max_tokens, task.lease.map(|lease| lease.tokens)];
        let tokens = limits.into_iter().flatten().fold(self.preferences.child_tokens, u64::min);
        let spending = Spending::within(pool, Limit::Child(tokens));
        let role = Layer::steady(package, "your role".into(), task.instructions.clone());
        let delegation = Delegation {
            parent: Arc::clone(self),
            guard: self.top().afterwards(blank.cancel.clone()),
            label: task.label.clone(),
            is_reader: task.kind != ChildKind::Worker,
            only_reads: task.only_reads,
            role: (!task.instructions.trim().is_empty()).then_some(role),
            tools: self.tools_for(package, task),
            max_steps: task.max_steps,
        };
        let offer = match delegation.is_reader {
            true => self.offer().for_reader(&task.instructions, &delegation.tools).into(),
            false => blank.offer(),
        };
        Ok(Arc::new(Self {
            model: self.model.for_child(self.model_for_task(task)?, spending).into(),
            work: Work::Run(task.lease.map(|budget| AutoRun { owner: package.into(), budget })),
            preferences: self.preferences.clone(),
            delegation: Some(delegation.into()),
            offer: offer.into(),
            ..blank.sibling()
        }))
    }

    /// A child that only reads.
    pub(crate) fn is_reader(&self) -> bool {
        self.delegation.as_ref().is_some_and(|it| it.is_reader)
    }

    /// The scope in the session that the user has prompted.
    pub(crate) fn top(&self) -> &Self {
        self.delegation.as_ref().map_or(self, |it| it.parent.top())
    }

    /// 0 unless it is a child's.
    pub(crate) fn depth(&self) -> u32 {
        self.delegation.as_ref().map_or(0, |it| it.parent.depth() + 1)
    }

    /// A child has the lower of its own mode and its parent's present one.
    pub(crate) fn own_policy(&self) -> Policy {
        let (client, own) = (self.environment.client, self.session.recorder.mode());
        // A reader asks nobody, so a yes in advance stands for its commands.
        if self.is_reader() && (client.use_mode || client.assume_yes) {
            return Policy::Mode(Mode::ReadOnly);
        }
        match self.delegation.as_ref().map(|it| it.parent.own_policy()) {
            _ if !client.use_mode => Policy::AlwaysAsk,
            Some(Policy::Mode(parents)) => Policy::Mode(own.min(parents)),
            _ => Policy::Mode(own),
        }
    }

    fn tools_for(&self, package: &str, task: &ChildTask) -> BTreeSet<String> {
        let (offer, host) = (self.offer(), &self.environment.host);
        let is_last = self.depth() + 1 >= self.preferences.child_depth;
        let starts_children = |tool: &Tool| {
            let granted =
                host.manifests().find(|it| it.id == tool.package()).map(|it| &it.capabilities);
            granted.is_some_and(|it| it.agents || it.children)
        };
        let may_have = |tool: &Tool| match task.kind {
            // A component's lease comes with its tools, by which the child reports to it.
            ChildKind::Worker if task.lease.is_some() && tool.package() == package => true,
            _ if !offer.offers(&tool.spec.name) => false,
            ChildKind::Worker => !(is_last && starts_children(tool)),
            ChildKind::Reader { runs_commands } => {
                let is_command =
                    runs_commands && tool.effect == Effect::Execute && !tool.is_external();
                (tool.only_reads() || is_command) && !starts_children(tool)
            }
        };
        let names = offer.known_tools.iter().filter(|tool| may_have(tool)).map(|it| &it.spec.name);
        let is_wanted = |name: &&String| {
            task.tools.as_ref().is_none_or(|wanted| is_among(name, wanted))
                && !is_among(name, &task.without_tools)
        };
        names.filter(is_wanted).cloned().collect()
    }

    fn model_for_task(&self, task: &ChildTask) -> Result<ActiveModel, String> {
        let book = ModelBook::new(self.environment.root.clone());
        let profile = task.profile.as_ref().filter(|name| book.get(name).is_ok());
        let mut model: Arc<dyn Model> = match task.model.as_ref().or(profile) {
            Some(name) => {
                let route = book.route(Some(name), Profile::default());
                Arc::new(
                    route.map_err(|error| format!("It cannot use the model {name}: {error}."))?,
                )
            }
            None => match self.model_for(ModelRole::Children) {
                Some(named) => named.model,
                None => Arc::clone(self.model.model()),
            },
        };
        if let Some(adjusted) = task.reasoning.and_then(|level| model.with_reasoning(level)) {
            model = adjusted;
        }
        let lessons = Lessons::recall(model.info(), &self.session.recorder.state()).into();
        Ok(ActiveModel { model, lessons })
    }
}

fn is_among(name: &str, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| crate::limits::fits(pattern, name))
}
