//! `tendon serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use tendon_policy::{LocalPolicy, Policy};
use tendon_remote::layout::MAX_STEPS;
use tendon_remote::server::MAX_CONNECTIONS;
use tendon_runtime::Rig;
use tendon_runtime::serving::{Answerer, ServeOptions};

use crate::args::{AccessArgs, DetectorArgs, RunningArgs};
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve every protocol. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    /// A GGUF made by `model convert` [default: the rig's, or else the demo model]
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
    /// Give the detector this rig's exemplar, made by `camera learn`
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    #[command(flatten)]
    detector: DetectorArgs,
    #[command(flatten)]
    access: AccessArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let (listener, access) = args.access.listen(args.listen)?;
    let options = ServeOptions {
        access,
        queue: args.queue.into(),
        pad_to: args.pad.into(),
        is_demo: args.model.is_none(),
    };
    let rig = Rig::load_or_default(args.rig.as_deref())?;
    let policy = LocalPolicy::start(&args.running.options(args.model))?;
    tracing::info!("Model: {}", policy.info().description);
    let locator = args.detector.choice().locator(rig.exemplar(), policy.info().needs, false)?;
    let answerer = Answerer { policy, locator };
    answerer.serve(listener, options, |endpoints| output.show(endpoints).map(drop))?;
    Ok(Exit::Normal)
}
