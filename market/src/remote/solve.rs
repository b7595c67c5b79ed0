//! Which versions to install. What is installed stays as it is, unless something needs it newer.

use std::collections::BTreeMap;
use std::convert::Infallible;

use anyhow::{Result, anyhow, bail};
use clat_host::{Manifest, Range};
use pubgrub::{
    DefaultStringReporter, Dependencies, DependencyProvider, PackageResolutionStatistics,
    PubGrubError, Ranges, Reporter,
};
use semver::Version;

use super::Wanted;
use super::index::{Index, Published};
use crate::Store;
use crate::store::Activation;

/// No id has a space.
const ROOT: &str = "this install";

struct Solver<'a> {
    index: &'a Index,
    wanted: &'a Wanted<'a>,
    /// The built-ins too.
    present: BTreeMap<String, Manifest>,
    /// Those that came from this market, and so may be updated from it.
    movable: Vec<String>,
    /// Those among them that nothing new may be built on.
    revoked: Vec<String>,
}

/// What has to be downloaded, with the wanted package first.
pub(super) fn solve<'a>(
    index: &'a Index,
    wanted: &Wanted<'_>,
    store: &Store,
) -> Result<Vec<(String, &'a Published)>> {
    let (id, installed) = (wanted.id, store.installed()?);
    let from_here = installed
        .iter()
        .filter(|each| each.origin.as_ref().is_some_and(|origin| origin.market == index.market.id));
    let present = store
        .built_in_manifests()
        .filter(|each| each.id != id)
        .chain(installed.iter().map(|each| &each.manifest));
    let is_revoked = |Activation { manifest, origin, .. }: &Activation| {
        let sha256 = origin.as_ref().map(|origin| &*origin.sha256);
        index.refuse_revoked(&manifest.id, &manifest.version, sha256).is_err()
    };
    let solver = Solver {
        index,
        wanted,
        present: present.map(|manifest| (manifest.id.clone(), manifest.clone())).collect(),
        movable: from_here.clone().map(|each| each.manifest.id.clone()).collect(),
        revoked: from_here
            .filter(|each| is_revoked(each))
            .map(|each| each.manifest.id.clone())
            .collect(),
    };
    solver
        .matching(id, &solver.wanted_range())
        .map_err(|problem| anyhow!("cannot install {problem}"))?;

    let chosen = match pubgrub::resolve(&solver, ROOT.to_owned(), Version::new(0, 0, 0)) {
        Ok(chosen) => chosen,
        Err(PubGrubError::NoSolution(mut reasons)) => {
            reasons.collapse_no_versions();
            bail!(
                "no set of versions fits. {}",
                DefaultStringReporter::report(&reasons).replace(&format!("{ROOT} 0.0.0"), ROOT)
            )
        }
        Err(error) => bail!("{error}"),
    };
    let is_new = |(each, version): &(String, Version)| {
        each == id || solver.present.get(each).is_none_or(|held| held.version != *version)
    };
    let mut plan: Vec<_> = chosen
        .into_iter()
        .filter(is_new)
        .filter_map(|(id, version)| Some((find(index, &id, &version)?, id)))
        .map(|(published, id)| (id, published))
        .collect();
    plan.sort_by(|(a, _), (b, _)| (a != id, a).cmp(&(b != id, b)));
    Ok(plan)
}

fn find<'a>(index: &'a Index, id: &str, version: &Version) -> Option<&'a Published> {
    index.versions(id).iter().find(|each| each.version == *version)
}

impl Solver<'_> {
    fn wanted_range(&self) -> Range {
        let no_older = self
            .present
            .get(self.wanted.id)
            .and_then(|held| format!(">={}", held.version).parse().ok());
        self.wanted.range.clone().or(no_older).unwrap_or_default()
    }

    /// One that is broken already must not stand in the way of others.
    fn is_to_be_kept_whole(&self, held: &Manifest) -> bool {
        let is_sound = |id: &String| !self.revoked.contains(id);
        let is_met = |(id, range): (&String, &Range)| {
            (is_sound(id) || id == self.wanted.id)
                && self.present.get(id).is_some_and(|other| range.matches(&other.version))
        };
        !held.dependencies.is_empty() && is_sound(&held.id) && held.dependencies.iter().all(is_met)
    }

    /// The best first.
    fn candidates(&self, id: &str) -> Vec<&Version> {
        let held = self.present.get(id).filter(|_| id != self.wanted.id).map(|held| &held.version);
        let may_move = |version: &&Version| {
            held.is_none_or(|held| self.movable.iter().any(|each| each == id) && *version > held)
        };
        let usable =
            self.index.versions(id).iter().filter(|each| self.index.artifact(id, each).is_ok());
        let mut versions: Vec<_> = usable.map(|each| &each.version).filter(may_move).collect();
        versions.sort_by(|a, b| b.cmp(a));
        held.filter(|_| !self.revoked.iter().any(|each| each == id))
            .into_iter()
            .chain(versions)
            .collect()
    }

    /// An error names the package, and says why nothing in the range will do.
    fn matching(&self, id: &str, range: &Range) -> Result<Ranges<Version>, String> {
        let matching = self.candidates(id).into_iter().filter(|version| range.matches(version));
        let versions = matching
            .fold(Ranges::empty(), |all, version| all.union(&Ranges::singleton(version.clone())));
        if !versions.is_empty() {
            return Ok(versions);
        }
        let listed = self
            .index
            .versions(id)
            .iter()
            .filter(|each| range.matches(&each.version))
            .max_by_key(|each| &each.version);
        let refusal =
            listed.and_then(|each| Some((&each.version, self.index.artifact(id, each).err()?)));
        Err(match (refusal, self.present.get(id)) {
            (Some((version, why)), _) => format!("{id} {version}: {why}"),
            (None, Some(held)) if id != self.wanted.id => {
                format!("{id} {range}: you have {}", held.version)
            }
            (None, _) => {
                format!("{id} {range}: the market {} has no such version", self.index.market.id)
            }
        })
    }
}

impl DependencyProvider for Solver<'_> {
    type P = String;
    type V = Version;
    type VS = Ranges<Version>;
    type Priority = (bool, std::cmp::Reverse<String>);
    type M = String;
    type Err = Infallible;

    fn prioritize(
        &self,
        id: &String,
        _: &Self::VS,
        _: &PackageResolutionStatistics,
    ) -> Self::Priority {
        (id == self.wanted.id, std::cmp::Reverse(id.clone()))
    }

    fn choose_version(&self, id: &String, range: &Self::VS) -> Result<Option<Version>, Infallible> {
        let root = (id == ROOT).then(|| Version::new(0, 0, 0));
        Ok(root.or(self
            .candidates(id)
            .into_iter()
            .find(|version| range.contains(version))
            .cloned()))
    }

    fn get_dependencies(
        &self,
        id: &String,
        version: &Version,
    ) -> Result<Dependencies<String, Self::VS, String>, Infallible> {
        let held =
            self.present.get(id).filter(|held| held.version == *version && id != self.wanted.id);
        let needs: BTreeMap<_, _> = match (held, find(self.index, id, version)) {
            (Some(held), _) => held.dependencies.clone(),
            (None, Some(published)) => published.dependencies.clone(),
            // What the installed packages need must go on holding.
            (None, None) => (self.present.values().filter(|held| self.is_to_be_kept_whole(held)))
                .filter_map(|held| {
                    Some((held.id.clone(), format!(">={}", held.version).parse().ok()?))
                })
                .chain([(self.wanted.id.into(), self.wanted_range())])
                .collect(),
        };
        let ranges: Result<_, String> =
            needs.iter().map(|(id, range)| Ok((id.clone(), self.matching(id, range)?))).collect();
        Ok(ranges.map_or_else(
            |problem| Dependencies::Unavailable(format!("(it needs {problem})")),
            Dependencies::Available,
        ))
    }
}
