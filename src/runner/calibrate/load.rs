//! The arm's masses, from the current that holds it, so that the torque limits follow this arm.

use anyhow::ensure;
use tendon_motion::arm::{JOINTS, Joints, poses};
use tendon_motion::kinematics::{ToolPose, loads};

use super::{Fit, Stopped, root_mean_square, rounded, visit};
use crate::runner::rig_file::MASS_SCALES;
use crate::runner::station::{Station, joints_for};

/// Reach and height, as shares of the workspace's.
const PLACES: [(f64, f64); 4] = [(0.2, 0.75), (0.5, 0.8), (0.75, 0.55), (0.35, 0.5)];
/// The shoulder, elbow and wrist angle: the joints that gravity loads.
const LOADED: [usize; 3] = [1, 2, 4];
/// Each pose is reached from this far on either side, so that friction cancels. Radians.
const APPROACH: f64 = 0.06;
const AVERAGED_TICKS: usize = 20;
/// N·m.
const MAX_RESIDUAL: f64 = 0.25;

/// Visits a few poses with an empty gripper.
pub fn run(station: &mut Station) -> anyhow::Result<Fit> {
    let workspace = station.rig.limits.envelope.workspace;
    let (size, middle) = (workspace.high - workspace.low, workspace.low.lerp(&workspace.high, 0.5));
    let mut samples = Vec::new();
    for (reach, height) in PLACES {
        let pose = ToolPose::from_array([
            workspace.low.x + reach * size.x,
            middle.y,
            workspace.low.z + height * size.z,
            0.0,
            -0.4,
            0.0,
        ]);
        let joints = joints_for(&station.rig, &pose, &poses::START)?;
        let mut torques = [0.0; 6];
        for side in [APPROACH, -APPROACH] {
            visit(
                station,
                &std::array::from_fn(|joint| {
                    joints[joint] + if LOADED.contains(&joint) { side } else { 0.0 }
                }),
            )?;
            visit(station, &joints)?;
            add_holding_torque(station, &mut torques)?;
        }
        samples.extend(LOADED.map(|joint| {
            (loads(&joints).gravity[joint], torques[joint] / (2 * AVERAGED_TICKS) as f64)
        }));
    }
    let scale = samples.iter().map(|(expected, measured)| expected * measured).sum::<f64>()
        / samples.iter().map(|(expected, _)| expected * expected).sum::<f64>();
    let residual =
        root_mean_square(samples.iter().map(|(expected, measured)| measured - scale * expected));
    ensure!(
        residual <= MAX_RESIDUAL,
        "the currents are {residual:.2} N·m from gravity's, and {MAX_RESIDUAL} is allowed; empty the gripper and free the cables"
    );
    ensure!(
        MASS_SCALES.contains(&scale),
        "the arm seems to weigh {scale:.2} times the maker's figure; empty the gripper and check that nothing supports it"
    );
    Ok(Fit {
        settings: vec![("calibration", "mass_scale", rounded(scale).into())],
        residual,
        unit: "N·m",
    })
}

fn add_holding_torque(station: &mut Station, totals: &mut Joints) -> Result<(), Stopped> {
    for _ in 0..AVERAGED_TICKS {
        let servos = station.tick(&mut |_| {}).map_err(Stopped)?.readings.servos;
        for (total, joint) in totals.iter_mut().zip(&JOINTS) {
            *total += joint.servos.iter().map(|&servo| servos[servo].torque).sum::<f64>();
        }
    }
    Ok(())
}
