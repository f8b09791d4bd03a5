//! Learners' addresses, and the connections to them.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Uri;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};

use crate::ConfigError;

pub(crate) type Pool = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// A dead host should not use up the time that a slow answer is allowed.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Shorter than servers and proxies commonly keep an idle connection, so that we are the side that closes it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Reads comma-separated URLs into prefixes that a path can be appended to.
pub(crate) fn parse_urls(list: &str) -> Result<Vec<String>, ConfigError> {
    let urls = list.split(',').zip(1..);
    urls.map(|(url, position)| parse_url(url.trim()).ok_or(ConfigError::Url { position })).collect()
}

fn parse_url(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok().filter(|_| !url.contains(['@', '?', '#']))?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let authority = uri.authority().filter(|authority| !authority.host().is_empty())?;
    // `Uri` reads a port that is out of range as none, which would mean 80.
    let port_is_sound = authority.port().is_some() || authority.as_str() == authority.host();
    port_is_sound.then(|| format!("{scheme}://{authority}{}", uri.path().trim_end_matches('/')))
}

pub(crate) fn pool(urls: &[String]) -> Result<Pool, ConfigError> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is already built for HMAC")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions");
    // Plain HTTP must work in an image that has no certificates.
    let tls = if urls.iter().any(|url| url.starts_with("https:")) {
        tls.with_native_roots().map_err(ConfigError::Roots)?
    } else {
        tls.with_root_certificates(RootCertStore::empty())
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls.with_no_client_auth())
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    Ok(pool.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_become_prefixes() {
        let urls = parse_urls("http://a:1/, https://b/learner/,http://[::1]:2,http://[::1]").unwrap();
        assert_eq!(urls, ["http://a:1", "https://b/learner", "http://[::1]:2", "http://[::1]"]);
    }

    #[test]
    fn a_bad_url_is_named_by_its_place_alone() {
        for bad in
            ["", "a:1", "ftp://a", "http://", "http://u:hunter2@a", "http://a?hunter2", "http://a:99999"]
        {
            let message = parse_urls(&format!("http://good,{bad}")).unwrap_err().to_string();
            assert!(message.starts_with("address 2 ") && !message.contains("hunter2"), "{bad}: {message}");
        }
    }
}
