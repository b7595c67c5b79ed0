//! What a sandboxed command sends to the relay: a query for a name, or the head of a request.

#[path = "../../../kernel/process/src/sandbox/linux/relay/names.rs"]
mod names;
#[path = "../../../kernel/process/src/sandbox/linux/relay/request.rs"]
mod request;

pub(crate) fn feed(bytes: &[u8]) -> bool {
    let (is_query, is_request) = (feed_query(bytes), feed_request(bytes));
    is_query || is_request
}

fn feed_query(query: &[u8]) -> bool {
    let mut names = names::Names::new("desk");
    let Some(reply) = names.reply_to(query) else { return false };
    assert_eq!(reply[..2], query[..2], "a reply has its query's id");
    assert!(reply.len() <= query.len() + 16, "a reply adds no more than one address");
    if let (1, Some(address)) = (reply[7], reply.last_chunk::<4>()) {
        let name = names.name_of((*address).into()).unwrap_or("localhost");
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        assert!(name.bytes().all(is_plain), "the user is asked about plain names only");
        assert!(name.parse::<std::net::IpAddr>().is_err(), "no name is an address");
    }
    true
}

fn feed_request(head: &[u8]) -> bool {
    let Some(rewritten) = request::rewrite(head, "a.test:80", "") else { return false };
    let mut headers = [httparse::EMPTY_HEADER; 256];
    let mut request = httparse::Request::new(&mut headers);
    let parsed = request.parse(&rewritten);
    assert_eq!(parsed, Ok(httparse::Status::Complete(rewritten.len())), "it is one request");
    assert!(request.path.is_some_and(|url| url.starts_with("http://a.test/")));
    let hosts = request.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("host"));
    assert_eq!(Vec::from_iter(hosts.map(|it| it.value)), [b"a.test"]);
    true
}
