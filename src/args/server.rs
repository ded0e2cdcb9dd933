//! The arguments that say who may use a server.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use tendon_remote::Identity;
use tendon_remote::server::Access;
use tendon_runtime::http;

use super::remote::{MAX_PEM_BYTES, api_key};

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AccessArgs {
    /// A file with the key that clients must send [default: the key in TENDON_API_KEY, if any]
    #[arg(long, value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// Encrypt, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Answer to this host name, as behind a proxy [default on loopback: only localhost]
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

impl AccessArgs {
    /// Takes the address, and warns if that lays the server open.
    pub fn listen(&self, address: SocketAddr) -> anyhow::Result<(TcpListener, Access)> {
        let key = api_key(self.api_key_file.as_deref())?;
        let access = Access::new(address, key, self.identity()?, self.allow_host.clone());
        let listener = http::listen(address, "--listen")?;
        access.exposure(address).inspect(|exposure| tracing::warn!("Warning: {exposure}."));
        Ok((listener, access))
    }

    fn identity(&self) -> anyhow::Result<Option<Identity>> {
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return Ok(None);
        };
        let read = |path| tendon_host::read_text(path, MAX_PEM_BYTES);
        Identity::new(&read(chain)?, &read(key)?).map(Some)
    }
}
