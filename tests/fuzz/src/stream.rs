//! The input is a byte that picks the protocol, and the body of a model server's response.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, Mutex};

use clat_protocol::{Profile, Protocol};
use clat_provider::{Model, Request, Route, Source};
use tokio::runtime::{Builder, Runtime};

static BODY: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static ROUTES: LazyLock<[Route; 3]> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = Some(format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| drop(std::thread::spawn(|| serve(socket))))
    });
    [Protocol::Chat, Protocol::Responses, Protocol::Messages].map(|protocol| {
        let profile = Profile {
            base_url: base_url.clone(),
            model: Some("m".into()),
            protocol: Some(protocol),
            ..Profile::default()
        };
        Route::new(profile, None, Source::Variables).unwrap()
    })
});

pub(crate) fn feed(bytes: &[u8]) -> bool {
    let Some((&protocol, body)) = bytes.split_first() else { return false };
    *BODY.lock().unwrap() = body.into();
    let (route, request) = (&ROUTES[usize::from(protocol) % 3], Request::default());
    let Ok(reply) = RUNTIME.block_on(route.stream(&request, &drop)) else { return false };
    let calls = &reply.message.calls;
    for (index, call) in calls.iter().enumerate() {
        assert!(call.arguments.is_object() && !call.id.is_empty(), "{call:?}");
        assert!(calls[..index].iter().all(|earlier| earlier.id != call.id), "{calls:?}");
    }
    true
}

fn serve(socket: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(&socket);
    loop {
        let head: Vec<_> = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
        reader.read_exact(&mut vec![0; length]).ok()?;
        let body = BODY.lock().unwrap().clone();
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
        (&socket).write_all(&[head.as_bytes(), &body].concat()).ok()?;
    }
}
