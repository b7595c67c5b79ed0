//! Who may ask. Any page in the user's browser can send requests to loopback, so the
//! address alone proves nothing.
//!
//! The token travels in a header, as a browser would send a cookie to every port of the host.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::Server;
use crate::fault::{Code, Fault};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
         manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types worker",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];
/// With no letter that can be taken for a digit.
const CODE_ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const MAX_GUESSES: u32 = 20;

pub struct Credentials {
    token: String,
    pairing: Option<Pairing>,
}

/// A short code that stands for the token once.
struct Pairing {
    /// With the wrong guesses so far.
    code: Mutex<(String, u32)>,
    show: Box<dyn Fn(&str) + Send + Sync>,
}

pub fn new_token() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

impl Credentials {
    pub fn new(token: String) -> Self {
        Self { token, pairing: None }
    }

    /// `show` is given a code now, and another whenever one has been used.
    pub fn with_pairing(self, show: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let pairing = Pairing { code: Mutex::default(), show: Box::new(show) };
        *pairing.code.lock() = (pairing.draw(), 0);
        Self { pairing: Some(pairing), ..self }
    }

    /// The token, for the token itself or for the pairing code.
    pub(crate) fn exchange(&self, headers: &HeaderMap) -> Result<&str, Fault> {
        let is_paired =
            || self.pairing.as_ref().is_some_and(|pairing| pairing.spend(bearer(headers)));
        if self.has_token(headers) || is_paired() {
            return Ok(&self.token);
        }
        let why = match self.pairing.as_ref().map(|pairing| pairing.code.lock().1) {
            None => "That is not the token. It is in the file web-token in CLAT's storage root.",
            Some(..MAX_GUESSES) => "That is neither the code in the terminal nor the token.",
            Some(_) => {
                "After 20 wrong guesses no code works. Restart the server, or give the token."
            }
        };
        Err(Code::Unauthorized.because(why).with_status(StatusCode::UNAUTHORIZED))
    }

    /// Digests are compared, so the time that it takes says nothing of the token.
    fn has_token(&self, headers: &HeaderMap) -> bool {
        Sha256::digest(bearer(headers)) == Sha256::digest(&self.token)
    }
}

impl Pairing {
    fn draw(&self) -> String {
        let random = Sha256::digest(Uuid::new_v4());
        let code: String = random[..8]
            .iter()
            .map(|byte| char::from(CODE_ALPHABET[usize::from(byte % 32)]))
            .collect();
        (self.show)(&format!("{}-{}", &code[..4], &code[4..]));
        code
    }

    fn spend(&self, typed: &str) -> bool {
        let (code, guesses) = &mut *self.code.lock();
        let typed =
            typed.to_uppercase().replace(['-', ' '], "").replace('O', "0").replace(['I', 'L'], "1");
        let is_right = *guesses < MAX_GUESSES && typed == *code;
        (*code, *guesses) =
            if is_right { (self.draw(), 0) } else { (code.clone(), guesses.saturating_add(1)) };
        is_right
    }
}

pub(crate) async fn guard(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Response {
    let is_api = request.uri().path().starts_with("/api/");
    let mut response = match check_origin(request.headers()) {
        Err(fault) => fault.into_response(),
        Ok(()) if is_api && !server.credentials.has_token(request.headers()) => {
            unauthorized().into_response()
        }
        Ok(()) => next.run(request).await,
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The port is free, as a tunnel's own end may have another. A rebound name is not.
fn check_origin(headers: &HeaderMap) -> Result<(), Fault> {
    let host = headers.get(header::HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (name, port) = host.split_once(':').unwrap_or((host, "80"));
    let why = if !matches!(name, "127.0.0.1" | "localhost") || port.parse::<u16>().is_err() {
        "the Host must be 127.0.0.1 or localhost"
    } else if headers
        .get_all(header::ORIGIN)
        .iter()
        .any(|origin| *origin != format!("http://{host}"))
    {
        "a page from another origin may not use this server"
    } else {
        return Ok(());
    };
    Err(Code::Forbidden.because(why).with_status(StatusCode::FORBIDDEN))
}

fn bearer(headers: &HeaderMap) -> &str {
    let value =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    value
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim())
}

fn unauthorized() -> Fault {
    Code::Unauthorized
        .because("send the server's token as `Authorization: Bearer`")
        .with_status(StatusCode::UNAUTHORIZED)
}
