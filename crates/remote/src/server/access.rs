//! Who may connect, to either kind of server.

use std::net::SocketAddr;

use crate::{ApiKey, Identity};

/// What a client must bring.
pub struct Access {
    /// Every request must hold it.
    pub key: Option<ApiKey>,
    /// With it, every connection is encrypted.
    pub identity: Option<Identity>,
    /// Names that requests may be addressed to, besides `localhost`. `None` allows any.
    pub host_names: Option<Vec<String>>,
}

impl Access {
    /// A server on loopback answers only to `localhost` and the `names` given. Any other answers to
    /// every name, unless some are given.
    pub fn new(
        address: SocketAddr,
        key: Option<ApiKey>,
        identity: Option<Identity>,
        names: Vec<String>,
    ) -> Self {
        let host_names = (is_loopback(address) || !names.is_empty()).then_some(names);
        Self { key, identity, host_names }
    }

    /// What the network could do that it should not, if anything.
    pub fn exposure(&self, address: SocketAddr) -> Option<&'static str> {
        match self {
            _ if is_loopback(address) => None,
            Self { key: None, .. } => Some("anyone on the network may ask; set TENDON_API_KEY"),
            Self { identity: None, .. } => Some("the network can read the key; give --tls-cert"),
            _ => None,
        }
    }

    /// `scheme` is `ws` or `http`.
    pub fn url(&self, scheme: &str, address: SocketAddr) -> String {
        format!("{scheme}{}://{address}", if self.identity.is_some() { "s" } else { "" })
    }
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
