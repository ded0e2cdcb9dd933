//! Reaches a server. No proxy is used and no redirect is followed, so a key goes to one host only.

use std::error::Error;
use std::net::SocketAddr;

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use rustls::pki_types::ServerName;
use tendon_policy::RemoteFault;
use tokio::net::{TcpStream, lookup_host};

use super::request::{Failure, RemoteOptions};
use crate::{REAL_ARM_HEADER, Stream, Trust};

pub async fn connect(options: &RemoteOptions) -> Result<Stream, Failure> {
    let address = &options.address;
    let found = lookup_host((address.host.as_str(), address.port)).await;
    let places: Vec<_> = found.map_err(|error| lost("its name was not found", &error))?.collect();
    if exposes_secret(options, &places) {
        let problem = "it is on another machine, and the key or password would cross the network \
            unencrypted. Use wss:// or https://, or an SSH tunnel; on a network that you trust, \
            give --allow-unencrypted-key";
        return Err((RemoteFault::Declined, problem.into()));
    }
    let reached = TcpStream::connect(&places[..]).await;
    let stream = (reached.and_then(|stream| stream.set_nodelay(true).map(|()| stream)))
        .map_err(|error| lost("it cannot be reached", &error))?;
    if !address.is_encrypted {
        return Ok(Box::new(stream));
    }
    let Trust(tls) = options.trust.as_ref().expect("an encrypted address comes with trust");
    let name = ServerName::try_from(address.host.clone())
        .map_err(|error| lost("its name does not suit TLS", &error))?;
    match tls.connect(name, stream).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => Err((
            RemoteFault::Declined,
            format!(
                "TLS failed: {error}. Check that it uses TLS, and that its certificate names this \
                 host and is not itself an authority's (CA:FALSE). Trust a private one with \
                 --ca-file"
            ),
        )),
    }
}

/// It is the addresses that count, since any name can lead anywhere.
fn exposes_secret(options: &RemoteOptions, places: &[SocketAddr]) -> bool {
    let is_here =
        |place: &SocketAddr| place.ip().to_canonical().is_loopback() || place.ip().is_unspecified();
    authorization(options).is_some()
        && !(options.address.is_encrypted
            || options.allow_unencrypted_key
            || places.iter().all(is_here))
}

pub fn introduce(options: &RemoteOptions, headers: &mut HeaderMap) {
    if options.drives_real_arm {
        headers.insert(REAL_ARM_HEADER, HeaderValue::from_static("1"));
    }
    if let Some(text) = authorization(options) {
        let mut value = HeaderValue::try_from(text).expect("keys and base64 are plain ASCII");
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
}

fn authorization(options: &RemoteOptions) -> Option<String> {
    let key = options.key.as_ref();
    (options.address.basic_token().map(|token| format!("Basic {token}")))
        .or(key.map(|key| format!("{} {}", options.layout.key_scheme, key.reveal())))
}

pub fn lost(what: &str, error: &dyn Error) -> Failure {
    (RemoteFault::Disconnected, format!("{what} ({error})"))
}

/// A reply with the wrong status.
pub fn declined(status: StatusCode, body: &[u8]) -> Failure {
    let words = match status {
        StatusCode::UNAUTHORIZED => "it needs the right key, in TENDON_API_KEY or --api-key-file",
        _ if status.is_redirection() => "redirects are not followed, so give the final URL",
        _ => &String::from_utf8_lossy(body),
    };
    (RemoteFault::Declined, format!("it replied {status}: {words}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Layout;
    use crate::{Address, ApiKey};

    /// Nothing is looked up or connected to.
    fn exposes(url: &str, key: Option<&str>, is_allowed: bool, places: &[&str]) -> bool {
        let address = Address::parse(url).unwrap();
        let options = RemoteOptions {
            layout: Layout::usual(address.protocol),
            address,
            key: key.map(|key| ApiKey::new(key).unwrap()),
            trust: None,
            allow_unencrypted_key: is_allowed,
            drives_real_arm: false,
        };
        exposes_secret(&options, &places.iter().map(|at| at.parse().unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn a_secret_leaves_this_machine_only_encrypted_or_by_consent() {
        let (here, away, key) = ("127.0.0.1:1", "192.0.2.1:1", Some("key"));
        assert!(exposes("ws://gpu", key, false, &[away]));
        assert!(exposes("http://localhost", key, false, &[here, away]));
        assert!(exposes("http://me:password@gpu", None, false, &[away]));
        assert!(!exposes("ws://gpu", key, false, &[here, "[::1]:1", "0.0.0.0:1"]));
        assert!(!exposes("wss://gpu", key, false, &[away]));
        assert!(!exposes("ws://gpu", key, true, &[away]));
        assert!(!exposes("ws://gpu", None, false, &[away]));
    }
}
