//! `tendon sim`

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::bail;
use serde_json::json;
use tendon::runner::sim_server::{SimServer, verdict_name};
use tendon_sim::{Physics, PlannedFault, World};
use tendon_tabletop::Tabletop;

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the simulated arm on a pty and its camera as MJPEG, in real time
    Serve {
        /// Where to link the pty, for --port
        #[arg(long, value_name = "PATH")]
        link: PathBuf,
        /// The camera's address. Port 0 picks a free one
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8081")]
        listen: SocketAddr,
        /// The scene and task
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// Inject a fault into the arm or camera, this many seconds after starting
        #[arg(long, value_name = "NAME@SECONDS")]
        fault: Vec<PlannedFault>,
    },
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    let Command::Serve { link, listen, seed, mut fault } = command;
    if let Some(planned) = fault.iter().find(|planned| !planned.fault.is_physical()) {
        bail!(
            "{} happens in the client, not in the arm; inject it with `tendon run --sim --fault`",
            planned.fault
        );
    }
    let mut world = World::new(Tabletop::new(seed), Physics::default(), seed).without_base_plate();
    fault.extract_if(.., |planned| planned.at == 0).for_each(|planned| world.inject(planned.fault));
    let task = world.table.instruction();
    let server = SimServer::start(world, &link, listen)?;
    let camera = server.camera_url()?;
    let words = format!("Port: {}\nCamera: {camera}\nTask: {task}", link.display());
    output.report(&json!({ "link": link, "camera": camera, "task": task }), words)?;
    server
        .serve(fault, |verdict| output.aside(format_args!("Verdict: {}", verdict_name(verdict))))?;
    Ok(Exit::Normal)
}
