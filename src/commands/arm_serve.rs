//! `tendon arm serve`

use std::net::SocketAddr;

use anyhow::ensure;
use tendon_runtime::arm_server::ArmServer;
use tendon_runtime::camera;
use tendon_sim::{Scene, Table};

use crate::args::{AccessArgs, ArmArgs, RecordArgs, ViewArgs, WristArgs};
use crate::terminal::{Exit, Output, Terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Where clients connect. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8100")]
    listen: SocketAddr,
    /// A V4L2 device, or an MJPEG stream over HTTP. Without one, clients get no picture
    #[arg(long, value_name = "DEVICE|URL", conflicts_with = "sim")]
    camera: Option<String>,
    #[command(flatten)]
    wrist: WristArgs,
    #[command(flatten)]
    arm: ArmArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    record: RecordArgs,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let operator = Terminal::watch(!args.arm.sim)?;
    let recordings = args.record.series()?;
    let rig = args.arm.rig()?;
    let (listener, access) = args.access.listen(args.listen)?;
    ensure!(
        args.arm.sim || access.key.is_some() || access.exposure(args.listen).is_none(),
        "a real arm is not served to the network without a key; set TENDON_API_KEY, or listen on 127.0.0.1"
    );
    let open = |seed| {
        let scene = Scene { seed, ..args.arm.scene(Table::Seeded) };
        let task = if args.arm.sim { scene.lay().1 } else { String::new() };
        let (mut hardware, _) = args.arm.open(scene, &rig)?;
        if let Some(source) = &args.camera {
            hardware.camera = args.wrist.add_to(camera::open(source)?)?;
        }
        Ok((hardware, task))
    };
    let server = ArmServer {
        open: &open,
        seed: args.arm.seed,
        rig: rig.clone(),
        operator,
        recordings,
        view: args.view.view,
    };
    let cause = server.serve(listener, access, |endpoint| output.show(endpoint).map(drop))?;
    Ok(Exit::after(cause))
}
