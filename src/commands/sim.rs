//! `tendon sim`

use std::net::SocketAddr;
use std::path::PathBuf;

use tendon_sim::PlannedFault;
use tendon_sim::server::SimServer;

use crate::terminal::{Exit, Output};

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
    let Command::Serve { link, listen, seed, fault } = command;
    let mut server = SimServer::start(seed, fault, &link, listen)?;
    output.show(&server.served)?;
    server.serve(|verdict| output.aside(format_args!("Verdict: {verdict}")))?;
    Ok(Exit::Normal)
}
