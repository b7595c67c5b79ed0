//! What a market now says against the packages that are installed. It changes nothing.

use anyhow::Result;
use semver::Version;
use serde::Serialize;

use super::Market;
use crate::Store;

#[derive(Serialize)]
pub struct Finding {
    pub id: String,
    pub version: Version,
    pub market: String,
    pub problem: String,
}

impl Market {
    /// It covers a package that was installed from a file, if the market has its publisher's key.
    pub fn audit(&self, store: &Store) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for activation in store.installed()? {
            let (id, version) = (&activation.manifest.id, &activation.manifest.version);
            let origin = activation.origin.as_ref().filter(|origin| origin.market == self.id());
            let mut keys = self.index.publishers.iter().flat_map(|publisher| &publisher.keys);
            if origin.is_none()
                && !activation
                    .publisher
                    .as_ref()
                    .is_some_and(|signer| keys.any(|key| key.public_key == signer.public_key))
            {
                continue;
            }
            let revoked =
                self.index.refuse_revoked(id, version, origin.map(|origin| &*origin.sha256)).err();
            let published = self.index.versions(id).iter().find(|each| each.version == *version);
            let disowned = published.and_then(|published| self.index.signing_key(published).err());
            let advisories =
                self.index.advisories(id, version).into_iter().map(|advisory| advisory.to_string());
            let problems = revoked
                .into_iter()
                .chain(disowned)
                .map(|error| error.to_string())
                .chain(advisories);
            findings.extend(problems.map(|problem| Finding {
                id: id.clone(),
                version: version.clone(),
                market: self.id().into(),
                problem,
            }));
        }
        Ok(findings)
    }
}
