//! Turns a command's plain HTTP request into one for a proxy, which can name only the allowed host.

/// `credentials` is a header's line, or nothing. None for what is no such request.
pub(super) fn rewrite(head: &[u8], authority: &str, credentials: &str) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok().filter(|status| *status == httparse::Status::Complete(head.len()))?;
    let (method, path) = (request.method?, request.path.filter(|path| path.starts_with('/'))?);
    let (authority, version) = (authority.trim_end_matches(":80"), request.version?);
    let mut rewritten = format!(
        "{method} http://{authority}{path} HTTP/1.{version}\r\nHost: {authority}\r\n{credentials}Connection: close\r\n"
    )
    .into_bytes();
    for header in request.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        // `Max-Forwards` can make the proxy echo the request, with the user's credentials.
        if !["connection", "host", "max-forwards"].contains(&name.as_str())
            && !name.starts_with("proxy-")
        {
            rewritten.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    Some([&rewritten[..], b"\r\n"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_can_name_only_the_allowed_host() {
        let rewritten =
            |head: &str| rewrite(head.as_bytes(), "a.test:80", "").map(String::from_utf8);
        let head =
            "GET /x HTTP/1.1\r\nHost: b.test\r\nProxy-Connection: keep-alive\r\nA: b\r\n\r\n";
        let expected =
            "GET http://a.test/x HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\nA: b\r\n\r\n";
        assert_eq!(rewritten(head), Some(Ok(expected.into())));
        for target in ["GET http://b.test/", "CONNECT b.test:443", "GET @b.test/", "GET .b.test/"] {
            assert_eq!(rewritten(&format!("{target} HTTP/1.1\r\n\r\n")), None, "{target}");
        }
    }
}
