//! Closed-loop episodes, steered by whoever reads the frames.

use std::io::{BufRead, Write};
use std::ops::Range;

use anyhow::Context;
use nalgebra::Vector3;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use tendon_camera::detect_marker;
use tendon_tabletop::{Shot, Tabletop};

use crate::ideal_arm::IdealArm;
use crate::message;

#[derive(Serialize)]
struct Observation {
    seed: u64,
    instruction: String,
    gripper: Option<[i32; 2]>,
    score: f64,
}

/// Each round writes a frame of every running episode, then reads one line: a JSON list with an
/// action for each of them, or `null` to end that episode.
pub fn play(seeds: Range<u64>, input: impl BufRead, output: &mut impl Write) -> anyhow::Result<()> {
    let mut episodes: Vec<_> = seeds
        .map(|seed| {
            (seed, Tabletop::new(seed), IdealArm::at_start(), ChaCha8Rng::seed_from_u64(seed))
        })
        .collect();
    let mut lines = input.lines();
    let mut shot = Shot::default();
    while !episodes.is_empty() {
        for (seed, table, arm, _) in &episodes {
            let frame = table.render(&arm.state, &shot);
            let observation = Observation {
                seed: *seed,
                instruction: table.instruction(),
                gripper: detect_marker(&frame)
                    .map(|at| at.prompt_pixel(frame.width(), frame.height())),
                score: table.verdict().score(),
            };
            message::send(output, &observation, &frame)?;
        }
        let line = lines.next().context("the input ended while episodes were running")??;
        let actions: Vec<Option<[f64; 7]>> = serde_json::from_str(&line)
            .context("expected a JSON list in which each item is 7 numbers or null")?;
        anyhow::ensure!(
            actions.len() == episodes.len(),
            "got {} actions for {} running episodes",
            actions.len(),
            episodes.len()
        );
        let mut actions = actions.into_iter();
        episodes.retain_mut(|(_, table, arm, rng)| {
            let Some([x, y, z, roll, pitch, yaw, opening]) = actions.next().flatten() else {
                return false;
            };
            arm.act(table, (Vector3::new(x, y, z), Vector3::new(roll, pitch, yaw)), opening, rng);
            true
        });
        shot.frame_number += 1;
    }
    Ok(())
}
