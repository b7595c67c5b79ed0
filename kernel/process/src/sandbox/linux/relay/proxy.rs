//! Sends a relayed connection through the proxy that the user's variables name.

use std::io;
use std::sync::LazyLock;

use clat_permission::Connection;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower_service::Service;

use super::request::rewrite;

/// A command that saw these would ask for the proxy, and through it reach every host.
pub(super) const VARIABLES: [&str; 3] = ["all_proxy", "http_proxy", "https_proxy"];
const MAX_HEAD_BYTES: usize = 64 << 10;
const HTTP: u16 = 80;
const HTTPS: u16 = 443;
const SSH: u16 = 22;

pub(super) struct Proxy {
    intercept: Intercept,
    connection: Connection,
}

impl Proxy {
    pub(super) fn of(connection: &Connection) -> Option<Self> {
        static MATCHER: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
        let schemes = if connection.port == HTTP { &["http"][..] } else { &["https", "http"] };
        let intercept = schemes.iter().find_map(|scheme| {
            MATCHER.intercept(&format!("{scheme}://{connection}/").parse().ok()?)
        })?;
        let proxy = Self { intercept, connection: connection.clone() };
        // Outside the sandbox, ssh would not use an HTTP proxy either.
        (connection.port != SSH || proxy.is_socks()).then_some(proxy)
    }

    pub(super) async fn connect(&self) -> io::Result<TcpStream> {
        let (address, target) = (self.intercept.uri(), &self.connection);
        if self.is_socks() {
            let mut connector = HttpConnector::new();
            connector.enforce_http(false);
            let mut socks = SocksV5::new(address.clone(), connector);
            if let Some((user, password)) = self.intercept.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            let target = format!("https://{target}/").parse().map_err(io::Error::other)?;
            return Ok(socks.call(target).await.map_err(io::Error::other)?.into_inner());
        } else if address.scheme_str() != Some("http") {
            return Err(io::Error::other("only an http:// or socks5:// proxy can carry it"));
        }
        let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
        let mut stream = TcpStream::connect((host, address.port_u16().unwrap_or(HTTP))).await?;
        if self.forwards_requests() {
            return Ok(stream);
        }
        let request =
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.credentials());
        stream.write_all(request.as_bytes()).await?;
        let head = read_head(&mut stream).await?;
        match String::from_utf8_lossy(&head)
            .split(' ')
            .nth(1)
            .and_then(|it| it.get(..3)?.parse().ok())
        {
            Some(200..300_u16) => Ok(stream),
            Some(status) => Err(io::Error::other(format!("the user's proxy answered {status}"))),
            None => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Most proxies tunnel only to port 443, and take plain HTTP as requests for whole URLs. The
    /// proxy closes after this one, so that no second can name another host.
    pub(super) async fn forward_request(
        &self,
        from: &mut TcpStream,
        to: &mut TcpStream,
    ) -> io::Result<()> {
        if !self.forwards_requests() {
            return Ok(());
        }
        let head = read_head(from).await?;
        let rewritten = rewrite(&head, &self.connection.to_string(), &self.credentials());
        to.write_all(&rewritten.ok_or(io::ErrorKind::InvalidData)?).await
    }

    /// A web proxy may refuse a database's port, whose client never used it outside the sandbox.
    pub(super) fn is_required(&self) -> bool {
        self.is_socks() || [HTTP, HTTPS].contains(&self.connection.port)
    }

    fn is_socks(&self) -> bool {
        self.intercept.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks5"))
    }

    fn forwards_requests(&self) -> bool {
        self.connection.port == HTTP && !self.is_socks()
    }

    /// A header's line, or nothing.
    fn credentials(&self) -> String {
        let value = self.intercept.basic_auth().and_then(|value| value.to_str().ok());
        value.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
    }
}

/// Byte by byte, as what follows the head is not this reader's.
async fn read_head(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if head.len() == MAX_HEAD_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        head.push(stream.read_u8().await?);
    }
    Ok(head)
}
