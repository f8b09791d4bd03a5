use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use hyper::header::{self, HeaderMap};
use hyper::http::uri::Authority;
use pointsman_protocol::{Access, Reason, Refusal};
use ring::hmac;
use ring::rand::SystemRandom;

const PROXY_HEADERS: [&str; 5] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

/// A bearer token. Only a keyed hash of it is kept, which is compared in constant time.
#[derive(Clone)]
pub struct Token {
    key: hmac::Key,
    tag: hmac::Tag,
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(token: &str) -> Result<Self, Self::Err> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("must be one or more visible ASCII characters, with no spaces");
        }
        let key =
            hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).map_err(|_| "cannot be hashed")?;
        Ok(Self { tag: hmac::sign(&key, token.as_bytes()), key })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Token")
    }
}

/// Checks each request's token against what its path needs.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// Required of all callers, except on health checks and static files. Without it, only programs that
    /// address the server as loopback get in.
    pub api_token: Option<Token>,
    /// Required for [`Access::Admin`], and accepted everywhere else too.
    pub admin_token: Option<Token>,
}

impl Guard {
    pub(super) fn check(&self, access: Access, headers: &HeaderMap) -> Result<(), Refusal> {
        if self.api_token.is_none() {
            check_is_local(headers)?;
        }
        let needs_token = match access {
            Access::NoToken => false,
            Access::Api => self.api_token.is_some(),
            Access::Admin => self.api_token.is_some() || self.admin_token.is_some(),
        };
        if !needs_token {
            return Ok(());
        }
        let offered = bearer(headers).unwrap_or_default();
        let holds = |token: &Option<Token>| {
            token
                .as_ref()
                .is_some_and(|token| hmac::verify(&token.key, offered.as_bytes(), token.tag.as_ref()).is_ok())
        };
        let is_caller = holds(&self.api_token);
        if (is_caller && access == Access::Api) || holds(&self.admin_token) {
            Ok(())
        } else if is_caller {
            Err(Refusal::new(Reason::Forbidden, "this needs the admin token, set in BANDIT_ADMIN_TOKEN"))
        } else {
            Err(Refusal::new(Reason::Unauthorized, "send a valid token as `Authorization: Bearer <token>`"))
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Refuses requests from web pages and proxies. A page from another site sends its `Origin`, and one that
/// uses DNS rebinding sends its own name as `Host`. A proxy on this machine may rewrite `Host`, but adds a
/// forwarding header.
fn check_is_local(headers: &HeaderMap) -> Result<(), Refusal> {
    if let Some(name) = PROXY_HEADERS.into_iter().find(|&name| headers.contains_key(name)) {
        let detail =
            format!("`{name}` shows that this request came through a proxy; set an API token to allow that");
        return Err(Refusal::new(Reason::Forbidden, detail));
    }
    let host = headers.get(header::HOST).map(|host| host.as_bytes());
    if !host.is_none_or(is_loopback) {
        let detail = "with no API token set, `Host` must be localhost or a loopback address; set one to use another name";
        return Err(Refusal::new(Reason::Forbidden, detail));
    }
    if headers
        .get(header::ORIGIN)
        .is_some_and(|origin| host.is_none() || origin.as_bytes().strip_prefix(b"http://") != host)
    {
        return Err(Refusal::new(
            Reason::Forbidden,
            "`Origin` is another site; call from a program, not a web page",
        ));
    }
    Ok(())
}

fn is_loopback(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
    })
}
