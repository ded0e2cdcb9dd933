//! `tendon serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use tendon_policy::{LocalPolicy, Policy};
use tendon_remote::Identity;
use tendon_remote::layout::MAX_STEPS;
use tendon_remote::server::MAX_CONNECTIONS;
use tendon_runtime::serving::{Answerer, ServeOptions};
use tendon_runtime::{Rig, http};

use crate::args::{DetectorArgs, MAX_PEM_BYTES, RunningArgs, api_key};
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve both protocols. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    /// A GGUF made by `model convert` [default: the built-in demo model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    running: RunningArgs,
    /// How many questions may wait. Any more get a busy reply
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=MAX_CONNECTIONS as i64 / 2))]
    queue: u16,
    /// Fill each chunk up to this many steps with ones that stay still, for a fixed horizon
    #[arg(long, value_name = "STEPS", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=MAX_STEPS as i64))]
    pad: u16,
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
    /// Give the detector this rig's exemplar, made by `camera learn`
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    #[command(flatten)]
    detector: DetectorArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let options = ServeOptions {
        key: api_key(args.api_key_file.as_deref())?,
        identity: args.identity()?,
        host_names: args.allow_host.clone(),
        queue: args.queue.into(),
        pad_to: args.pad.into(),
        is_demo: args.model.is_none(),
    };
    let listener = http::listen(args.listen, "--listen")?;
    options.warn_if_exposed(args.listen);
    args.load()?.serve(listener, options, |endpoints| output.show(endpoints).map(drop))?;
    Ok(Exit::Normal)
}

impl Args {
    fn identity(&self) -> anyhow::Result<Option<Identity>> {
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return Ok(None);
        };
        let read = |path| tendon_host::read_text(path, MAX_PEM_BYTES);
        Identity::new(&read(chain)?, &read(key)?).map(Some)
    }

    fn load(&self) -> anyhow::Result<Answerer> {
        let rig = Rig::load_or_default(self.rig.as_deref())?;
        let policy = LocalPolicy::start(&self.running.options(self.model.clone()))?;
        tracing::info!("Model: {}", policy.info().description);
        let locator = self.detector.choice().locator(rig.exemplar(), policy.info().needs, false)?;
        Ok(Answerer { policy, locator })
    }
}
