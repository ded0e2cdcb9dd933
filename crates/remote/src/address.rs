//! A policy server's URL. Any part of it but the host may be a secret, so only the host is shown.

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use percent_encoding::percent_decode_str;

/// For a URL that has none: unencrypted, then encrypted.
const PORTS: [u16; 2] = [80, 443];
/// A shorter part of a URL is no secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 4;

/// How a server is spoken to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// msgpack over a WebSocket.
    Openpi,
    /// json-numpy in a POST.
    OpenVla,
}

/// A checked URL.
#[derive(Clone, derive_more::Display)]
#[display("{scheme}://{authority}")]
pub struct Address {
    scheme: String,
    /// From the scheme.
    pub protocol: Protocol,
    /// Whether the scheme is `wss` or `https`.
    pub is_encrypted: bool,
    /// The host and any port, as written.
    pub(crate) authority: String,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) path_and_query: String,
    login: Option<String>,
}

impl Address {
    /// No error quotes `url`.
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        const FORM: &str = "--policy needs a URL such as ws://host:8000 (openpi's protocol) \
            or http://host:8000 (OpenVLA's); wss and https encrypt";
        let uri: Uri = url.trim().parse().ok().context(FORM)?;
        let scheme = uri.scheme_str().context(FORM)?.to_lowercase();
        let (protocol, is_encrypted) = match scheme.as_str() {
            "ws" => (Protocol::Openpi, false),
            "wss" => (Protocol::Openpi, true),
            "http" => (Protocol::OpenVla, false),
            "https" => (Protocol::OpenVla, true),
            _ => bail!(FORM),
        };
        let whole = uri.authority().context(FORM)?.as_str();
        // Otherwise part of a password that holds a slash would be taken for the host.
        ensure!(
            url.matches('@').count() == whole.matches('@').count(),
            "the policy's URL has an @ after its host; percent-encode its password, path and query"
        );
        let (login, authority) =
            whole.rsplit_once('@').map_or((None, whole), |(login, rest)| (Some(login), rest));
        let host = uri.host().filter(|host| !host.is_empty()).context(FORM)?;
        ensure!(
            uri.port().is_some() || authority == host,
            "the policy's port must be a number up to 65535"
        );
        let path = match (protocol, uri.path()) {
            (Protocol::OpenVla, "/") => "/act",
            (_, path) => path,
        };
        Ok(Self {
            scheme,
            protocol,
            is_encrypted,
            authority: authority.into(),
            host: host.trim_matches(['[', ']']).into(),
            port: uri.port_u16().unwrap_or(PORTS[usize::from(is_encrypted)]),
            path_and_query: uri.query().map_or(path.into(), |query| format!("{path}?{query}")),
            login: login.map(Into::into),
        })
    }

    /// The user and password, as Basic authentication sends them.
    pub(crate) fn basic_token(&self) -> Option<String> {
        let login = self.login.as_deref()?;
        let colon = if login.contains(':') { "" } else { ":" };
        let bytes: Vec<_> = percent_decode_str(login).chain(colon.bytes()).collect();
        Some(BASE64_STANDARD.encode(bytes))
    }

    /// What a server's words must not repeat.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let (path, query) =
            self.path_and_query.split_once('?').unwrap_or((&self.path_and_query, ""));
        let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |pair| pair.1));
        let login = self.login.iter().flat_map(|login| login.splitn(2, ':'));
        (login.chain(values).chain([query]).chain(Some(path).filter(|path| *path != "/act")))
            .flat_map(|part| [part.into(), percent_decode_str(part).decode_utf8_lossy().into()])
            .chain(self.basic_token())
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_is_shown() {
        let address = Address::parse("WSS://me:p%40ss@[::1]:81/room?token=abcd").unwrap();
        assert_eq!(address.to_string(), "wss://[::1]:81");
        assert_eq!((address.host.as_str(), address.port), ("::1", 81));
        assert_eq!(address.path_and_query, "/room?token=abcd");
        assert_eq!(address.basic_token().unwrap(), "bWU6cEBzcw==");
    }

    #[test]
    fn a_bare_http_host_means_its_act() {
        let target = |url| Address::parse(url).unwrap().path_and_query;
        assert_eq!(target("http://localhost"), "/act");
        assert_eq!(target("http://localhost?a=b"), "/act?a=b");
        assert_eq!(target("http://localhost/v1/act"), "/v1/act");
        assert_eq!(target("ws://localhost"), "/");
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in [
            "me:hush@localhost:8000",
            "ftp://localhost/hush",
            "ws://me:1/hush@localhost",
            "ws://localhost:hush",
            "ws://localhost:99999/hush",
            "ws://localhost/a hush",
            "ws://:80/hush",
        ] {
            let refusal = Address::parse(url).err().expect(url);
            assert!(!format!("{refusal:#}").contains("hush"));
        }
    }
}
