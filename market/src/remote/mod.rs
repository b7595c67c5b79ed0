//! Signed files on a web server: markets, and releases of CLAT.

mod audit;
mod book;
mod download;
mod index;
mod market;
mod publish;
mod releases;
mod solve;

pub use audit::Finding;
pub use book::{MarketBook, MarketInfo};
pub use download::Progress;
pub use market::{Listed, Market, Wanted};
pub use publish::MarketFolder;
pub use releases::{Release, Releases};

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn date(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).map_or(seconds.to_string(), |time| time.to_string())
}
