//! Whom a client trusts, and who a server says it is.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The certificate authorities that a server may be vouched for by.
#[derive(Clone)]
pub struct Trust(pub(crate) TlsConnector);

impl Trust {
    /// Those in `pem` alone, or else the system's.
    pub fn new(pem: Option<&str>) -> anyhow::Result<Self> {
        let builder = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?;
        let builder = match pem {
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                certificates(pem)?.into_iter().try_for_each(|root| roots.add(root))?;
                builder.with_root_certificates(roots)
            }
            None => builder.with_platform_verifier().context(
                "this system trusts no certificates; install ca-certificates, or give --ca-file",
            )?,
        };
        Ok(Self(Arc::new(builder.with_no_client_auth()).into()))
    }
}

/// A server's certificate and private key.
#[derive(Clone)]
pub struct Identity(pub(crate) TlsAcceptor);

impl Identity {
    /// From PEM text. The server's own certificate comes first in `chain`.
    pub fn new(chain: &str, key: &str) -> anyhow::Result<Self> {
        // The parser's error can quote the file.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .ok()
            .context("the key file holds no private key; give an unencrypted one, in PEM")?;
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates(chain)?, key)
            .context("the private key does not suit the certificate")?;
        Ok(Self(Arc::new(config).into()))
    }
}

#[allow(deprecated, reason = "post-quantum key exchange would add a large C library")]
fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.unwrap_or_default();
    ensure!(!found.is_empty(), "the certificate file must be PEM, with `BEGIN CERTIFICATE` in it");
    Ok(found)
}
