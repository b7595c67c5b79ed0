//! The markets that the user has added, each with its pinned key, and their cached indexes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clat_storage::{StorageRoot, Unit, private};
use serde::{Deserialize, Serialize};

use super::download::Site;
use super::index::{INDEX, Index, MAX_INDEX_BYTES, SIGNATURE};
use super::{Market, date};
use crate::PublicKey;

const MAX_SIGNATURE_BYTES: u64 = 16 << 10;
/// `ID URL KEY`, which a distributor may set for the build.
const DEFAULT: Option<&str> = option_env!("CLAT_DEFAULT_MARKET");

pub struct MarketBook(StorageRoot);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MarketInfo {
    pub id: String,
    pub url: String,
    pub key: PublicKey,
    /// When the newest index that has been seen was made. No older one is taken.
    pub newest_unix: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Markets {
    markets: BTreeMap<String, MarketInfo>,
}

impl Default for Markets {
    fn default() -> Self {
        let market = DEFAULT.and_then(|text| {
            let [id, url, key] = text.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
            Some((
                id.into(),
                MarketInfo {
                    id: id.into(),
                    url: url.into(),
                    key: PublicKey::parse(key).ok()?,
                    newest_unix: 0,
                },
            ))
        });
        Self { markets: market.into_iter().collect() }
    }
}

impl Unit for Markets {
    const FILE: &str = "markets.json";
    const NAME: &str = "markets";
    const VERSION: u32 = 1;
    const HOLDS: &str = "your markets";
    const FAILS_CLOSED: bool = true;
}

impl MarketBook {
    pub fn open(storage_root: &Path) -> Result<Self> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub fn list(&self) -> Result<Vec<MarketInfo>> {
        Ok(self.0.load::<Markets>()?.markets.into_values().collect())
    }

    /// By its id or its address.
    pub fn find(&self, name: &str) -> Result<MarketInfo> {
        let url = Site::url_of(name).map(String::from).unwrap_or_default();
        let found = self.list()?.into_iter().find(|info| info.id == name || info.url == url);
        found.with_context(|| {
            format!("there is no market {name}; add it with `clat plugin market add URL --key KEY`")
        })
    }

    /// Pins `key`, once the market's index has been seen to be signed with it.
    pub async fn add(&self, address: &str, key: PublicKey) -> Result<Market> {
        let site = Site::new(address)?;
        let (bytes, signature) = fetch(&site).await?;
        let index = Index::verify(&bytes, &signature, &key)
            .map_err(|problem| anyhow!("the index of {} {problem:#}", site.url))?;
        let (id, url) = (index.market.id, site.url.to_string());
        self.0.update(|Markets { markets }| {
            let held = markets.entry(id.clone()).or_insert(MarketInfo { id: id.clone(), url: url.clone(), key: key.clone(), newest_unix: 0 });
            ensure!(held.key == key, "you have a market {id} with another key; if its key has really changed, remove it first");
            Ok(())
        })?;
        let info = MarketInfo { url, ..self.find(&id)? };
        let market = self.accept(&info, site, (bytes, signature), None)?;
        // A known market moves only to an address whose index has been accepted.
        self.0.update(|Markets { markets }| {
            if let Some(held) = markets.get_mut(&id) {
                held.url = info.url;
            }
            anyhow::Ok(())
        })?;
        Ok(market)
    }

    /// What was installed from it stays.
    pub fn remove(&self, name: &str) -> Result<String> {
        let info = self.find(name)?;
        self.0.update(|Markets { markets }| anyhow::Ok(markets.remove(&info.id)))?;
        if let Err(error) = std::fs::remove_dir_all(self.cache(&info)) {
            tracing::debug!(%error, "a market's cache was not removed");
        }
        Ok(info.id)
    }

    /// Its index as it is now, or else the cached one. Either passes every check.
    pub async fn visit(&self, info: &MarketInfo) -> Result<Market> {
        let site = Site::new(&info.url)?;
        match fetch(&site).await {
            Ok(signed) => self.accept(info, site, signed, None),
            Err(error) => {
                let read = |name| private::read(&self.cache(info).join(name), MAX_INDEX_BYTES);
                let Some(signed) = read(INDEX)?.zip(read(SIGNATURE)?) else { return Err(error) };
                self.accept(info, site, signed, Some(format!("{error}")))
                    .with_context(|| format!("{error}, and its cache is of no use"))
            }
        }
    }

    fn accept(
        &self,
        info: &MarketInfo,
        site: Site,
        (bytes, signature): (Vec<u8>, Vec<u8>),
        offline: Option<String>,
    ) -> Result<Market> {
        let id = &info.id;
        let index = Index::verify(&bytes, &signature, &info.key)
            .map_err(|problem| anyhow!("the index of the market {id} {problem:#}"))?;
        ensure!(index.market.id == *id, "the market {id} serves the index of {}", index.market.id);
        let made = index.market.generated_at_unix;
        self.0.update(|Markets { markets }| {
            let newest = &mut markets.get_mut(id).with_context(|| format!("the market {id} has just been removed"))?.newest_unix;
            if made < *newest {
                bail!("the index of the market {id} is from {}, older than the one from {} that was seen before", date(made), date(*newest));
            }
            *newest = made;
            if offline.is_none() {
                private::create_folder(&self.cache(info))?;
                private::replace_derived(&self.cache(info).join(INDEX), &bytes)?;
                private::replace_derived(&self.cache(info).join(SIGNATURE), &signature)?;
            }
            Ok(())
        })?;
        let notice = offline
            .map(|problem| format!("Using the index of {id} from {}: {problem}.", date(made)));
        let mut market = Market { index, site, notices: Vec::from_iter(notice) };
        let revoked = market.record_revocations(&self.0)?;
        market.notices.extend(revoked);
        Ok(market)
    }

    fn cache(&self, info: &MarketInfo) -> PathBuf {
        self.0.path().join("market-cache").join(&crate::sha256(info.url.as_bytes())[..32])
    }
}

async fn fetch(site: &Site) -> Result<(Vec<u8>, Vec<u8>)> {
    tokio::try_join!(site.read(INDEX, MAX_INDEX_BYTES), site.read(SIGNATURE, MAX_SIGNATURE_BYTES))
}
