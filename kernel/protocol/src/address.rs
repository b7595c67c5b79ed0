//! Network addresses, as text.

use std::net::IpAddr;

/// Whether the host of a URL names this machine's loopback.
pub fn is_loopback(host: Option<&str>) -> bool {
    let address = host.and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
    host == Some("localhost") || address.is_some_and(|address| address.is_loopback())
}
