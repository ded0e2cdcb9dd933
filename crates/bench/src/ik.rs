//! Times inverse kinematics.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tendon_host::{Kind, OutputFile};
use tendon_motion::arm::{Joints, poses};
use tendon_motion::kinematics::{ToolPose, inverse};

const POSES: usize = 1000;
const ROUNDS: usize = 200;
const POSES_FILE: Kind = Kind {
    name: "a file of poses",
    extensions: &["json"],
    recognise: |start, _| start.starts_with(b"[{\"matrix\""),
};

/// How long a solve takes.
#[derive(serde::Serialize, derive_more::Display)]
#[display("{solve_us:.3} µs a solve, over {poses} poses")]
pub struct IkFigures {
    solve_us: f64,
    poses: usize,
}

/// With `save_poses`, also writes the poses and starting guesses there, for another solver.
pub fn run(save_poses: Option<&Path>) -> anyhow::Result<IkFigures> {
    // Poses in Emma-X's box, each solved from joints one action's worth away.
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let ranges = [0.1..0.45, -0.2..0.25, 0.0..0.3, -0.5..0.5, -0.5..0.3, -1.2..1.2];
    let case = || {
        let pose =
            ToolPose::from_array(ranges.clone().map(|range| random.random_range(range))).isometry();
        let near: Joints = inverse(&pose, &poses::START)
            .ok()?
            .map(|angle| angle + random.random_range(-0.05..0.05));
        Some((pose, near))
    };
    let cases: Vec<_> = std::iter::repeat_with(case).flatten().take(POSES).collect();
    if let Some(path) = save_poses {
        let rows = cases.iter().map(|(pose, near)| {
            let matrix: [[f64; 4]; 4] = pose.to_homogeneous().transpose().into();
            json!({ "matrix": matrix, "near": near })
        });
        let bytes = serde_json::to_vec(&rows.collect::<Vec<_>>())?;
        OutputFile::check(path, POSES_FILE)?.write(&bytes)?;
    }

    let start = Instant::now();
    for (pose, near) in cases.iter().cycle().take(POSES * ROUNDS) {
        black_box(inverse(black_box(pose), black_box(near)))?;
    }
    let solve_us = start.elapsed().as_secs_f64() * 1e6 / (POSES * ROUNDS) as f64;
    Ok(IkFigures { solve_us, poses: POSES })
}
