//! Calibration with a level, a ruler and calipers that read the simulator's truth.

use nalgebra::{Rotation3, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_motion::arm::Purpose;
use tendon_motion::kinematics::tool_position;
use tendon_runtime::calibrate::{Fit, gripper, guide, joints};
use tendon_runtime::jog::{Goal, make_move};
use tendon_runtime::{Rig, RunError, Session, park};
use tendon_sim::World;

use crate::fakes::Bench;

const PLANTED: [f64; 6] = [2.0, 2.5, -1.5, 3.0, -2.0, 1.5];
/// A question's words, and the link and axis that the level lies along.
const LEVELS: [(&str, usize, usize); 5] = [
    ("upper arm", 1, 0),
    ("forearm", 2, 0),
    ("bracket", 3, 1),
    ("along the hand", 4, 0),
    ("rail", 5, 1),
];

/// A level good to 0.2° and a ruler good to 1 mm; calipers for the fingers.
fn measure(question: &str, world: &World, random: &mut impl Rng) -> f64 {
    let noise: f64 = (0..12).map(|_| random.random_range(-0.5..0.5)).sum();
    let joints = world.mechanics.joints;
    if question.contains("centre line") {
        return tool_position(&joints).y * 1e3 + noise;
    } else if question.contains("pads") {
        return 2e3 * (world.mechanics.finger_offset() - 0.01) + 0.1 * noise;
    }
    let (_, link, axis) = LEVELS.into_iter().find(|(words, ..)| question.contains(words)).unwrap();
    let turns = [2, 1, 1, 0, 1, 0].into_iter().zip(joints).take(link + 1);
    let rotation: Rotation3<f64> = turns
        .map(|(about, angle)| Rotation3::new(Vector3::ith(about, angle)))
        .fold(Rotation3::identity(), |all, turn| all * turn);
    rotation[(2, axis)].asin().to_degrees() * if link == 1 { -1.0 } else { 1.0 } + 0.2 * noise
}

#[test]
fn planted_offsets_are_recovered_and_then_used() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rig.toml");
    let attach = || {
        let rig = Rig::load_or_default(Some(&*path).filter(|path| path.exists())).unwrap();
        Bench::with(&["horn_offsets@0"], rig, Purpose::Work)
    };
    let calibrate = |routine: fn(&mut Session) -> Result<Fit, RunError>| {
        let Bench { sim, session, operator, .. } = attach();
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let typist =
            move |question: &str| format!("{:.2}", measure(question, &sim.world(), &mut random));
        operator.typist.replace(Some(Box::new(typist)));
        serde_json::to_value(guide(session, &path, routine).unwrap()).unwrap()
    };
    let found = calibrate(joints::run);
    for (joint, planted) in PLANTED.into_iter().enumerate() {
        assert!(
            (found["joint_offsets_deg"][joint].as_f64().unwrap() - planted).abs() <= 0.5,
            "{found}"
        );
    }
    assert!((calibrate(gripper::run)["gripper_offset_deg"].as_f64().unwrap() - 6.0).abs() <= 1.5);

    let Bench { sim, mut session, .. } = attach();
    let goal = Goal::tool([0.35, 0.0, 0.2, 0.0, 0.0, 0.0], &session.robot.rig).unwrap();
    make_move(&mut session, Some(goal), Some(0.5)).unwrap();
    assert!(
        (tool_position(&sim.world().mechanics.joints) - Vector3::new(0.35, 0.0, 0.2)).norm()
            < 0.005
    );
    assert!((sim.world().mechanics.finger_offset() - 0.0225).abs() <= 0.0006);
    assert!(!park::park(session).unwrap().torque_on);
}
