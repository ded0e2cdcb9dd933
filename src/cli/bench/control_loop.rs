//! `tendon bench loop`

use std::time::Duration;

use tendon::runner::loop_bench::LoopBench;

use crate::cli::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// How long to run
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let bench = LoopBench::start()?;
    std::thread::sleep(Duration::from_secs(args.seconds));
    let figures = bench.finish()?;
    let words = format!(
        "{} ticks against the emulator, {} real-time scheduling, {} stops\n         median     99%   worst (µs)\nwake-up {:7.1} {:7.1} {:7.1}\ncompute {:7.1} {:7.1} {:7.1}",
        figures.ticks,
        if figures.realtime { "with" } else { "WITHOUT" },
        figures.stops,
        figures.wakeup_p50_us,
        figures.wakeup_p99_us,
        figures.wakeup_max_us,
        figures.compute_p50_us,
        figures.compute_p99_us,
        figures.compute_max_us,
    );
    output.report(&figures, words)?;
    Ok(Exit::Normal)
}
