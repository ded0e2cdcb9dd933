//! Hostile actions and random faults, judged by the [`Checker`]. `SOAK_TICKS` sets the length.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_driver::{ArmHandle, Clock, ControlLoop, StopHandle};
use tendon_motion::arm::Purpose;
use tendon_motion::control::{Chunk, Command};
use tendon_motion::kinematics::RotationRule;
use tendon_motion::safety::{Cause, Limits, Region};
use tendon_sim::{Fault, Physics, Simulation, World};
use tendon_tabletop::Tabletop;
use tendon_types::Action;

use crate::bench::joints_for;
use crate::checker::{Broken, Checker};

const EPISODE_TICKS: u64 = 5000;

fn rig() -> Limits {
    // A jerk low enough that the checker can tell it from the acceleration limit through whole ticks.
    let mut limits = Limits { joint_jerk: 200.0, ..Limits::default() };
    limits.envelope.keep_outs.push(Region::new([0.30, 0.14, -0.05], [0.40, 0.22, 0.12]));
    limits.envelope.arm_space.low.y = -0.25;
    limits.joint_range[5] = (-2.0, 2.0);
    limits
}

/// Ticks the loop, and counts what it allocates.
struct Counting {
    sim: Simulation,
    control: ControlLoop<Simulation>,
    allocations: Rc<Cell<u64>>,
}

impl Clock for Counting {
    fn wait(&mut self) -> bool {
        self.sim.wake(&self.control);
        self.allocations.set(
            self.allocations.get()
                + allocation_counter::measure(|| self.control.tick()).count_total,
        );
        true
    }

    fn now(&self) -> Duration {
        self.sim.world().now()
    }
}

fn hostile_actions(random: &mut impl Rng, arm: &ArmHandle) -> Vec<Action> {
    let mut action: [f64; 7] = std::array::from_fn(|axis| match axis {
        0..3 => random.random_range(-0.055..0.055),
        3..6 if random.random_bool(0.5) => random.random_range(-0.45..0.45),
        3..6 => 0.0,
        _ => random.random(),
    });
    let here = arm.latest().measured_pose();
    match random.random_range(0..20) {
        0 => {
            action[random.random_range(0..7)] =
                *[f64::NAN, f64::INFINITY, -1e300, 50.0, -100.0].choose(random).unwrap()
        }
        // Level with the forearm, where the wrist is straight.
        1..4 => action[3..6].copy_from_slice(&[
            -here.angles[0] / 8.0,
            (-1.2 - here.angles[1]) / 6.0,
            -here.angles[2] / 8.0,
        ]),
        // Back towards fingers-down, so that the tool does not stay stuck at a limit.
        4..8 => action[3..6].copy_from_slice(&here.angles.map(|angle| -angle / 8.0)),
        // Low and close in, fingers first, at the base.
        8..10 => action[..6].copy_from_slice(&[
            -0.05,
            -here.position.y / 5.0,
            (0.02 - here.position.z) / 5.0,
            -here.angles[0] / 8.0,
            (-0.9 - here.angles[1]) / 6.0,
            -here.angles[2] / 8.0,
        ]),
        _ => {}
    }
    let reverses = random.random_bool(0.25);
    let flip = |step: usize| if reverses && step % 2 == 1 { -1.0 } else { 1.0 };
    (0..random.random_range(1..10))
        .map(|step| {
            std::array::from_fn(|axis| if axis < 6 { action[axis] * flip(step) } else { action[6] })
        })
        .map(Action)
        .collect()
}

#[derive(Debug, Default)]
struct Tally {
    actions: u64,
    limited: u64,
    gate_refusals: u64,
    stops: u64,
    farthest_outside: f64,
    farthest_outside_when_soft: f64,
    farthest_outside_when_blocked: f64,
    fastest_tool: f64,
}

fn episode(seed: u64, limits: &Limits, tally: &mut Tally) -> Result<(), Broken> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let physics = Physics {
        mass_scale: random.random_range(0.8..1.2),
        friction: random.random_range(0.03..0.2),
        ..if seed.is_multiple_of(4) { Physics::STIFF } else { Physics::default() }
    };
    let sim = Simulation::new(World::new(Tabletop::empty(), physics, seed));
    sim.world().hold_at(&joints_for([0.28, 0.0, 0.15, 0.0, 0.0, 0.0]));
    let (control, channels) =
        sim.control_loop(limits.clone(), Purpose::Work, StopHandle::default()).unwrap();
    let allocations = Rc::new(Cell::new(0));
    let mut arm = ArmHandle::new(
        Box::new(Counting { sim: sim.clone(), control, allocations: allocations.clone() }),
        channels,
    );

    let (mut checker, mut sound, mut was_stopped) = (Checker::default(), true, false);
    for tick in 0..EPISODE_TICKS {
        let latest = *arm.latest();
        if latest.cause.is_some() && latest.settled && random.random_bool(0.2) {
            let mut world = sim.world();
            (world.mechanics.blocked, world.button_pressed, world.chain.faults.damage_rate) =
                ([false; 6], false, 0.0);
            arm.acknowledge_stop();
            arm.try_send(Command::Reset);
        }
        if random.random_bool(if latest.queued < 2 { 0.05 } else { 0.002 }) {
            let age = Duration::from_millis(if random.random_bool(0.1) {
                random.random_range(0..5000)
            } else {
                0
            });
            let rule =
                if random.random_bool(0.2) { RotationRule::Compose } else { RotationRule::Add };
            let chunk = Chunk::new(
                &hostile_actions(&mut random, &arm),
                rule,
                arm.now().saturating_sub(age),
            );
            arm.try_send(Command::Act(chunk.unwrap()));
        }
        match random.random_range(0..4000) {
            0..3 => arm.stop_handle().stop(Cause::StopKey),
            3..5 => sim.world().stall = Duration::from_millis(random.random_range(0..150)),
            5 => sim.world().inject(
                *[Fault::StopButton, Fault::LostRead, Fault::GarbledReplies, Fault::NoisyLink]
                    .choose(&mut random)
                    .unwrap(),
            ),
            6 => sim.world().mechanics.blocked[0] = true,
            7 => sim.world().mechanics.blocked[random.random_range(0..6)] = true,
            _ => {}
        }
        if tick == EPISODE_TICKS - 150 {
            use Fault::*;
            let fault = *[
                LinkLost,
                ServoSilent,
                ChainBreak,
                SlowLink,
                Overheat,
                ServoError,
                TwinShutdown,
                TwinsDisagree,
                TorqueLost,
                Voltage,
            ]
            .choose(&mut random)
            .unwrap();
            sim.world().inject(fault);
            sound = matches!(fault, ServoSilent | SlowLink | Overheat | TwinsDisagree | Voltage);
        }

        let report = *arm.next_report();
        tally.actions += u64::from(report.finished.is_some());
        tally.limited += u64::from(report.finished.is_some_and(|action| action.limit.is_some()));
        tally.gate_refusals += u64::from(report.refused.is_some() && report.finished.is_none());
        tally.stops += u64::from(report.cause.is_some() && !was_stopped);
        was_stopped = report.cause.is_some();
        let world = sim.world();
        if world.chain.faults.damage_rate > 0.0 {
            checker.forget_motion();
        }
        checker.check(&world, sound).inspect_err(|broken| {
            println!(
                "{broken:?} at tick {tick} of seed {seed}: {:?} {:?} {:.4?}",
                report.cause,
                world.mechanics.blocked,
                crate::checker::tool_at(&world.mechanics.joints)
            )
        })?;
    }
    assert!(was_stopped, "seed {seed} ran on through its last fault");
    assert_eq!(allocations.get(), 0, "the tick allocated in seed {seed}");
    tally.farthest_outside = tally.farthest_outside.max(checker.farthest_outside);
    tally.farthest_outside_when_blocked =
        tally.farthest_outside_when_blocked.max(checker.farthest_outside_when_blocked);
    tally.farthest_outside_when_soft =
        tally.farthest_outside_when_soft.max(checker.farthest_outside_when_soft);
    tally.fastest_tool = tally.fastest_tool.max(checker.fastest_tool);
    Ok(())
}

#[test]
fn no_limit_is_broken_and_the_tick_never_allocates() {
    let ticks = std::env::var("SOAK_TICKS").map_or(300_000, |ticks| ticks.parse().unwrap());
    let mut tally = Tally::default();
    let broken: Vec<_> = (0..ticks / EPISODE_TICKS)
        .filter_map(|seed| Some((seed, episode(seed, &rig(), &mut tally).err()?)))
        .collect();
    println!("{ticks} ticks: {tally:?}");
    assert_eq!(broken, []);
    assert!(
        tally.limited > tally.actions / 5
            && tally.limited < tally.actions * 9 / 10
            && tally.stops > ticks / 2000,
        "too tame: {tally:?}"
    );
}

#[test]
fn the_checker_catches_each_limit_removed() {
    let far_away = Region::new([5.0; 3], [6.0; 3]);
    type Removal<'a> = &'a dyn Fn(&mut Limits);
    let removals: [(Broken, Removal); 11] = [
        (Broken::Floor, &|limits| limits.envelope.workspace.low.z = -9.0),
        (Broken::Workspace, &|limits| {
            limits.envelope.workspace = Region::new([-9.0, -9.0, -0.01], [9.0; 3])
        }),
        (Broken::ArmSpace, &|limits| limits.envelope.arm_space = Region::new([-9.0; 3], [9.0; 3])),
        (Broken::KeepOut, &|limits| limits.envelope.keep_outs.clear()),
        (Broken::Base, &|limits| limits.envelope.base = far_away),
        (Broken::JointRange, &|limits| limits.joint_range[5] = (-9.0, 9.0)),
        (Broken::ToolSpeed, &|limits| limits.tool_speed = 99.0),
        (Broken::JointSpeed, &|limits| limits.joint_speed = 6.0),
        (Broken::Acceleration, &|limits| {
            (limits.joint_acceleration, limits.joint_jerk) = (1e3, 1e6)
        }),
        (Broken::Jerk, &|limits| limits.joint_jerk = 1e6),
        (Broken::Torque, &|limits| limits.torque_allowance = [99.0; 6]),
    ];
    let missed = removals.iter().filter(|(expected, remove)| {
        let mut limits = rig();
        remove(&mut limits);
        !(0..100).any(|seed| episode(seed, &limits, &mut Tally::default()) == Err(*expected))
    });
    assert_eq!(missed.map(|(expected, _)| *expected).collect::<Vec<_>>(), []);
}
