//! Feeds the demo model's trainer from the simulated tabletop.
//!
//! Every message on standard output is one line of JSON followed by one frame of raw RGB bytes.

mod demonstration;
mod episode;
mod ideal_arm;
mod message;

use std::io::{stdin, stdout};

use clap::Parser;

/// Seeds below this are never trained on, so that any of them is a fair test.
const FIRST_TRAINING_SEED: u64 = 1 << 32;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Write labelled frames, each of a new scene, until the reader goes away.
    Draw {
        /// Different streams share no scene.
        #[arg(long)]
        stream: u16,
    },
    /// Play episodes side by side: write a frame of each, then read an action for each.
    Play {
        /// The first episode's seed.
        #[arg(long)]
        seed: u64,
        /// How many episodes.
        #[arg(long)]
        trials: u64,
    },
}

fn main() -> anyhow::Result<()> {
    let mut output = stdout().lock();
    match Command::parse() {
        Command::Draw { stream } => {
            let first = FIRST_TRAINING_SEED * (1 + u64::from(stream));
            (first..first + FIRST_TRAINING_SEED)
                .filter_map(demonstration::draw)
                .try_for_each(|(sample, frame)| message::send(&mut output, &sample, &frame))
        }
        Command::Play { seed, trials } => {
            episode::play(seed..seed.saturating_add(trials), stdin().lock(), &mut output)
        }
    }
}
