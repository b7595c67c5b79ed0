//! Which packages a start gets: the built-ins, then the installed ones, then the user's overrides.

use anyhow::{Context, Result};
use clat_host::{Package, PackageSet};
use clat_protocol::PluginInfo;
use clat_storage::Settings;
use serde_json::Value;

use super::{Registry, Store, config};
use crate::Candidate;
use crate::package::{check_compatibility, info, label};

const BUILT_IN: &str = "built-in";
const OVERRIDDEN: &str = "plugins.json";

struct Member {
    id: String,
    origin: &'static str,
    /// Or why there is none.
    package: Result<Package, String>,
    is_on: bool,
    /// No run is safe without it.
    guards: bool,
    replaces: Vec<String>,
}

impl Store {
    /// No package and no file of the store can make it fail.
    pub fn package_set(&self) -> PackageSet {
        let (members, mut problems) = self.members();
        let (mut packages, mut missed) = (Vec::new(), Vec::new());
        for member in &members {
            // One that stands in for a built-in gets its place among the tools and hooks.
            let member = replacement(&members, member).unwrap_or(member);
            let is_placed = packages.iter().any(|held: &Package| held.manifest.id == member.id);
            match &member.package {
                _ if !member.is_on || (is_placed && !member.replaces.is_empty()) => {}
                Ok(package) => packages.push(package.clone()),
                Err(problem) => {
                    problems.push(format!("The plugin {} is left out: {problem}.", member.id));
                    missed.extend(member.guards.then(|| member.id.clone()));
                }
            }
        }
        PackageSet { packages, problems, missed }
    }

    /// The same with a package that is being tried out, which wins every claim.
    pub fn package_set_with(
        &self,
        candidate: &Candidate,
        settings: Option<Value>,
    ) -> Result<PackageSet> {
        let (mut packages, id) = (self.package_set(), candidate.id());
        let mut tried = self.in_place(candidate).with_context(|| format!("{id} cannot run"))?;
        let installed = packages.packages.iter().find(|package| package.manifest.id == id);
        tried.config =
            settings.or(installed.map(|package| package.config.clone())).unwrap_or(tried.config);
        config::check(&tried.manifest, &tried.config)?;
        let claims: Vec<_> = tried.claims().collect();
        packages.packages.retain(|package| package.claims().all(|claim| !claims.contains(&claim)));
        packages.packages.insert(0, tried);
        Ok(packages)
    }

    /// It checks the files of each that is installed.
    pub fn list(&self) -> Vec<PluginInfo> {
        let ((members, _), mut owners) = (self.members(), self.kernel.clone());
        let installed = self.installed().unwrap_or_default();
        let is_revoked = |id: &str| {
            let active = installed.iter().find(|each| each.manifest.id == id);
            let check =
                |it: &super::Activation| self.latest.with(|all| all.check_revocations(&it.digest));
            active.is_some_and(|active| matches!(check(active), Ok(Err(_))))
        };
        let mut describe = |member: &Member| {
            let replaced_by = replacement(&members, member).map(|other| other.id.clone());
            let (plugin, problem) = match &member.package {
                Err(problem) => (
                    PluginInfo {
                        id: member.id.clone(),
                        origin: member.origin.into(),
                        ..PluginInfo::default()
                    },
                    Some(problem.clone()),
                ),
                Ok(package) => {
                    let is_stored = ![BUILT_IN, OVERRIDDEN].contains(&member.origin);
                    let stored =
                        installed.iter().find(|each| is_stored && each.manifest.id == member.id);
                    let damage = stored
                        .and_then(|activation| self.checked(activation).err())
                        .map(|error| error.to_string());
                    let clash = (member.is_on && replaced_by.is_none())
                        .then(|| owners.admit(package).err())
                        .flatten();
                    (
                        info(&package.manifest, &package.description, member.origin),
                        damage.or(clash.map(|taken| taken.to_string())),
                    )
                }
            };
            PluginInfo {
                enabled: member.is_on && replaced_by.is_none() && !is_revoked(&member.id),
                replaced_by,
                problem,
                ..plugin
            }
        };
        let mut all: Vec<_> = members.iter().map(&mut describe).collect();
        all.retain(|plugin| plugin.replaced_by.as_ref() != Some(&plugin.id));
        all
    }

    /// With the faults that are no one package's.
    fn members(&self) -> (Vec<Member>, Vec<String>) {
        let mut problems = Vec::new();
        let Settings { mut disabled, .. } = self.root.load().unwrap_or_default();
        let registry = self
            .latest
            .with(Registry::clone)
            .inspect_err(|error| problems.push(format!("No installed plugin is used: {error}.")));
        disabled.extend(registry.iter().flat_map(|registry| registry.disabled.clone()));
        let member = |id: &str, origin, package: Result<Package, String>, replaces| Member {
            id: id.into(),
            origin,
            guards: package.as_ref().is_ok_and(|package| package.manifest.capabilities.guards()),
            package,
            is_on: !disabled.contains(id),
            replaces,
        };
        let mut members: Vec<_> = self
            .built_ins
            .iter()
            .map(|package| member(&package.manifest.id, BUILT_IN, Ok(package.clone()), Vec::new()))
            .collect();

        for (registry, id) in registry
            .iter()
            .flat_map(|registry| registry.packages.keys().map(move |id| (registry, id)))
        {
            members.push(match registry.active(id) {
                Ok(active) => {
                    let (origin, package) =
                        (label(active.publisher.as_ref()), self.package(&active));
                    let fit = member(id, origin, Ok(package), active.replaces);
                    let fits =
                        check_compatibility(&active.manifest).map_err(|it| format!("{it:#}"));
                    match fits.and_then(|()| registry.check_revocations(&active.digest)) {
                        Ok(()) => fit,
                        Err(problem) => Member { package: Err(problem), ..fit },
                    }
                }
                Err(error) => member(id, label(None), Err(format!("{error:#}")), Vec::new()),
            });
        }

        let overrides = self.overrides().inspect_err(|error| {
            problems.push(format!("No plugin of plugins.json is used: {error}."))
        });
        for (id, entry) in overrides.iter().flatten() {
            let held = members.iter().rposition(|member| member.id == *id);
            let is_off = disabled.contains(id);
            let names_code = !entry["path"].is_null() || !entry["manifest"].is_null();
            // Settings cannot mend a package that is out, and must not hide why it is.
            let stays_out = |held: usize| !names_code && members[held].package.is_err();
            if held.is_some_and(|held| is_off || stays_out(held)) {
                continue;
            }
            let package = if is_off {
                Err("it is switched off, so it has not been looked at".into())
            } else {
                let earlier = held.and_then(|held| members[held].package.clone().ok());
                self.overridden(id, entry, earlier)
                    .map_err(|error| format!("in plugins.json, {error:#}"))
            };
            let guards = match &package {
                Ok(package) => package.manifest.capabilities.guards(),
                Err(_) => !is_off && self.names_guard(entry),
            };
            match held.map(|held| &mut members[held]) {
                Some(held) => {
                    if names_code && package.is_ok() {
                        held.origin = OVERRIDDEN;
                    }
                    held.package = package;
                    held.guards |= guards;
                }
                None => {
                    members.push(Member { guards, ..member(id, OVERRIDDEN, package, Vec::new()) })
                }
            }
        }
        (members, problems)
    }

    /// What is wrong with the registry or `plugins.json` as a whole.
    pub fn problems(&self) -> Vec<String> {
        self.members().1
    }
}

fn replacement<'a>(members: &'a [Member], built_in: &Member) -> Option<&'a Member> {
    let stands_in = |other: &&Member| {
        other.replaces.contains(&built_in.id)
            && other.package.is_ok()
            && (other.is_on || other.id == built_in.id)
    };
    members.iter().filter(|_| built_in.origin == BUILT_IN).find(stands_in)
}
