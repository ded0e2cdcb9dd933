//! `tendon serve`

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use anyhow::{Context, bail};
use serde_json::json;
use tendon::runner::files;
use tendon::runner::rig::Rig;
use tendon::runner::serving::Answerer;
use tendon_model::GripperPoint;
use tendon_policy::{LocalOptions, LocalPolicy, Policy};
use tendon_remote::Identity;
use tendon_remote::layout::MAX_STEPS;
use tendon_remote::server::{self, Description, MAX_CONNECTIONS, Service};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use super::detector::DetectorArgs;
use super::model::dialect::DialectArgs;
use super::remote::{MAX_PEM_BYTES, api_key};
use super::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve both protocols. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    /// A GGUF made by `model convert` [default: the built-in demo model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    dialect: DialectArgs,
    /// Threads for inference [default: as many as help]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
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
    let (key, identity) = (api_key(args.api_key_file.as_deref())?, args.identity()?);
    let listener = std::net::TcpListener::bind(args.listen).with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", args.listen)
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let is_loopback = address.ip().to_canonical().is_loopback();
    match (is_loopback, key.is_some(), identity.is_some()) {
        (false, false, _) => warn!("Warning: anyone on the network may ask; set TENDON_API_KEY."),
        (false, true, false) => warn!("Warning: the network can read the key; give --tls-cert."),
        _ => {}
    }

    let (answerer, model) = args.load()?;
    let (jobs, queue) = mpsc::sync_channel(args.queue.into());
    let is_healthy = Arc::new(AtomicBool::new(true));
    let tls = if identity.is_some() { "s" } else { "" };
    let service = Service {
        model,
        jobs,
        is_healthy: is_healthy.clone(),
        key,
        identity,
        host_names: (is_loopback || !args.allow_host.is_empty()).then_some(args.allow_host),
        pad_to: args.pad.into(),
    };
    let (_working, ended) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _working = _working;
        answerer.work(&queue, &is_healthy)
    });

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (websocket, http) = (format!("ws{tls}://{address}"), format!("http{tls}://{address}"));
        let (act, health) = (format!("{http}/act"), format!("{http}/healthz"));
        output.report(
            &json!({ "address": address, "websocket": websocket, "act": act, "health": health }),
            format_args!("openpi: {websocket}\nOpenVLA: {act}\nHealth: {health}"),
        )?;
        tokio::select! {
            never = server::serve(listener.try_into()?, service) => match never {},
            _ = ended => bail!("the thread that runs the model has died; please report this bug"),
            _ = interrupt.recv() => Ok(Exit::Normal),
            _ = terminate.recv() => Ok(Exit::Normal),
        }
    })
}

impl Args {
    fn identity(&self) -> anyhow::Result<Option<Identity>> {
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return Ok(None);
        };
        let read = |path| files::read_text(path, MAX_PEM_BYTES);
        Identity::new(&read(chain)?, &read(key)?).map(Some)
    }

    fn load(&self) -> anyhow::Result<(Answerer, Description)> {
        let rig = self.rig.as_ref().map_or_else(|| Ok(Rig::default()), |path| Rig::load(path))?;
        // As `model ask` runs it, so that the answers are the same.
        let policy = LocalPolicy::start(&LocalOptions {
            model: self.model.clone(),
            dialect: self.dialect.choice(),
            threads: self.threads.map(NonZeroUsize::get),
            beside_arm: false,
            draft: true,
            reproducible: true,
        })?;
        info!("Model: {}", policy.description());
        let model = Description {
            words: policy.description().into(),
            image_size: policy.card().image_size,
            gripper_point: match policy.takes_pixel() {
                true => policy.card().gripper_point,
                false => GripperPoint::None,
            },
            unnorm_key: policy.card().unnorm_key.clone(),
            is_for_simulator: self.model.is_none(),
        };
        let sight = self.detector.uncalibrated(&rig, &policy)?;
        Ok((Answerer { policy: Box::new(policy), sight }, model))
    }
}
