//! Preflight, attach and park.

use std::time::Duration;

use firmware_bridge::bus::Bus;
use firmware_bridge::control_table::*;
use firmware_bridge::link::{Link, LinkLost};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_driver::{Arm, StopHandle};
use tendon_motion::arm::{GRIPPER, JOINTS, Joints, Purpose, largest_difference, poses};
use tendon_motion::kinematics::{ToolPose, inverse};
use tendon_motion::safety::{Limits, Region};
use tendon_sim::{Fault, Physics, Simulation};

use crate::bench::*;

fn random_pose(random: &mut impl Rng) -> Joints {
    let ranges = [0.15..0.42, -0.18..0.22, 0.02..0.28, -0.5..0.5, -0.5..0.3, -1.2..1.2];
    let mut poses = std::iter::repeat_with(|| {
        ToolPose::from_array(ranges.clone().map(|range| random.random_range(range)))
    });
    poses.find_map(|pose| inverse(&pose.isometry(), &poses::START).ok()).unwrap()
}

fn holding_at(joints: &Joints, physics: Physics) -> Simulation {
    let sim = limp_arm(physics);
    sim.world().hold_at(joints);
    sim.world().advance_to(Duration::from_secs(3));
    sim
}

fn refusal(sim: &Simulation) -> String {
    sim.clone()
        .attach(Limits::default(), Purpose::Work, StopHandle::default())
        .err()
        .expect("attach should refuse")
        .to_string()
}

#[test]
fn attach_moves_neither_a_limp_nor_a_holding_arm() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for case in 0..60 {
        let pose = random_pose(&mut random);
        let sim = match case % 3 {
            0 => holding_at(&pose, Physics::default()),
            1 => holding_at(&pose, soft()),
            _ => {
                let sim = limp_arm(Physics::default());
                sim.world().mechanics.supported = true;
                sim.world().place(&pose);
                sim
            }
        };
        let before = sim.world().mechanics.joints;
        let mut bench = Bench::attach(&sim, Limits::default());
        for _ in 0..100 {
            assert_eq!(bench.arm.next_report().cause.filter(|_| case % 3 != 2), None);
            assert!(
                largest_difference(&sim.world().mechanics.joints, &before)
                    <= 2.0 * RADIANS_PER_TICK,
                "case {case}"
            );
        }
        assert!(sim.world().chain.servos.iter().all(|servo| servo.has_torque()));
    }
}

#[test]
fn attach_keeps_a_grip_but_not_one_that_would_overload() {
    for (left, kept) in [(-250, -250), (-885, -350), (250, 0)] {
        let sim = holding_at(&poses::START, Physics::default());
        sim.world().mechanics.finger_stop = Some(0.02);
        sim.world().chain.servos[GRIPPER].set(GOAL_PWM, left);
        Bench::attach(&sim, Limits::default()).run(50);
        assert_eq!(sim.world().chain.servos[GRIPPER].get(GOAL_PWM), kept);
    }
}

#[test]
fn leftovers_in_ram_do_not_change_a_move() {
    let leftovers: [&[(Register, i32)]; 6] = [
        &[],
        &[(PROFILE_VELOCITY, 2000), (PROFILE_ACCELERATION, 300)],
        &[(DRIVE_MODE, -4), (PROFILE_VELOCITY, 5)],
        &[(BUS_WATCHDOG, -1)],
        &[(STATUS_RETURN_LEVEL, 0)],
        &[(POSITION_P_GAIN, 0), (GOAL_PWM, 10)],
    ];
    let durations = leftovers.map(|settings| {
        let sim = limp_arm(Physics::default());
        for servo in &mut sim.world().chain.servos[..GRIPPER] {
            for &(register, value) in settings {
                servo.set(
                    register,
                    if register == DRIVE_MODE { servo.get(register) + value } else { value },
                );
            }
        }
        let mut bench = Bench::attach(&sim, Limits::default());
        let start = bench.arm.now();
        bench.arm.travel(&poses::START).unwrap();
        assert!(largest_difference(&sim.world().mechanics.joints, &poses::START) < 0.01);
        bench.arm.now() - start
    });
    assert!(durations.iter().all(|duration| *duration == durations[0]), "{durations:?}");
}

#[test]
fn attach_waits_for_another_programs_move_to_end() {
    let sim = holding_at(&poses::START, Physics::default());
    sim.world().chain.servos[0].set(PROFILE_VELOCITY, 2000);
    sim.world().chain.servos[0].set(GOAL_POSITION, 2400);
    let mut bench = Bench::attach(&sim, Limits::default());
    assert_eq!(bench.stop_within(50), None);
    assert_eq!(bench.goals()[0], 2400);
}

#[test]
fn a_wrong_arm_is_named_and_nothing_is_written() {
    for (fault, words) in [
        (Fault::WrongModel, "servo 6 (forearm_roll): the model is 1060, expected 1020"),
        (Fault::WrongBaud, "servo 7 (wrist_angle): the bit rate is 57600, expected 1000000"),
        (Fault::WrongIds, "other ids found: [11, 12, 13, 14, 15, 16, 17, 18, 19]"),
        (Fault::WrongMode, "servo 9 (gripper): Operating Mode is 3, expected 16"),
        (Fault::WrongOffset, "servo 1 (waist): Homing Offset is 200, expected 0"),
        (Fault::TwinsDisagree, "servo 3 (shoulder_shadow) reads 30 ticks away"),
        (Fault::ChainBreak, "servo 9 (gripper); check the cable after servo 3"),
        (Fault::ServoSilent, "no answer from servo 4 (elbow); check the cable after servo 3"),
        (Fault::SlowLink, "latency_timer"),
        (Fault::ReturnDelay, "Return Delay Time is 250"),
        (Fault::ServoError, "servo 6 (forearm_roll) has a hardware error (overload)"),
        (Fault::Overheat, "servo 2 (shoulder) is at 7"),
    ] {
        let sim = holding_at(&poses::START, Physics::default());
        sim.world().inject(fault);
        let message = refusal(&sim);
        assert!(message.contains(words), "{fault}: {message}");
        assert_eq!(sim.world().chain.writes_heard, 0, "{fault}");
        assert!(sim.world().chain.servos[1].has_torque(), "{fault} dropped the arm");
    }
    let sim = limp_arm(Physics::default());
    sim.world().inject(Fault::NoPower);
    assert!(refusal(&sim).contains("12 V"));
}

#[test]
fn an_arm_just_inside_each_check_is_taken() {
    let sim = limp_arm(Physics::default());
    {
        let chain = &mut sim.world().chain;
        chain.servos[2].set(HOMING_OFFSET, 12);
        chain.servos[0].set_celsius(69.9);
        chain.faults.latency = Duration::from_millis(2);
        chain.faults.garbled_reads = 2;
    }
    assert_eq!(Bench::attach(&sim, Limits::default()).stop_within(100), None);
    assert!(largest_difference(&sim.world().mechanics.joints, &poses::SLEEP) < 0.02);
}

#[test]
fn lost_packets_at_attach_never_become_a_goal() {
    for seed in 0..20 {
        let sim = Simulation::new(tendon_sim::World::new(
            tendon_tabletop::Tabletop::empty(),
            Physics::default(),
            seed,
        ));
        sim.world().chain.faults.damage_rate = 0.02;
        Bench::attach(&sim, Limits::default()).run(20);
        assert!(
            largest_difference(&sim.world().mechanics.joints, &poses::SLEEP)
                <= 2.0 * RADIANS_PER_TICK
        );
    }
}

#[test]
fn park_folds_the_arm_before_torque_goes_off() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let starts = (0..30).map(|_| random_pose(&mut random)).chain([
        poses::HOME,
        poses::SLEEP,
        [2.5, 0.3, -0.8, 1.0, -1.0, 2.0],
    ]);
    for (case, pose) in starts.enumerate() {
        let sim = holding_at(&pose, if case % 2 == 0 { Physics::default() } else { soft() });
        let floor = (crate::checker::tool_at(&sim.world().mechanics.joints)[2] - 0.004).min(0.05);
        let mut bench = Bench::attach(&sim, Limits::default());
        bench.arm.park().unwrap_or_else(|error| panic!("case {case}: {error}"));
        assert!(
            bench.arm.history().all(|report| report.measured_pose().position.z > floor),
            "case {case} dipped"
        );
        let released =
            bench.arm.history().find(|report| report.released).unwrap().readings.joints();
        assert!(largest_difference(&released, &poses::SLEEP) < 0.05, "case {case}");
        assert!(sim.world().chain.servos.iter().all(|servo| !servo.has_torque()));
        assert!(!bench.arm.latest().readings.torque_on());
    }
}

#[test]
fn park_goes_round_a_keep_out() {
    let wall = Region::new([0.25, 0.08, -0.1], [0.6, 0.1, 0.35]);
    let mut limits = Limits::default();
    limits.envelope.keep_outs.push(wall);
    let sim = holding_at(&joints_for([0.3, 0.24, 0.1, 0.0, 0.0, 0.0]), Physics::default());
    let mut bench = Bench::attach(&sim, limits);
    bench.arm.park().unwrap();
    for tool in bench.arm.history().map(|report| report.measured_pose().position) {
        assert!((wall.clamp(&tool) - tool).norm() > 0.015);
    }
}

#[test]
fn a_blocked_park_keeps_torque_on() {
    let sim = holding_at(&poses::START, Physics::default());
    let mut bench = Bench::attach(&sim, Limits::default());
    sim.world().mechanics.blocked[1] = true;
    assert!(bench.arm.park().unwrap_err().to_string().contains("collision"));
    assert!(sim.world().chain.servos.iter().all(|servo| servo.has_torque()));
    sim.world().mechanics.blocked[1] = false;
    bench.run(50);
    bench.arm.park().unwrap();
}

#[test]
fn a_new_start_can_park_an_arm_that_it_would_not_work_with() {
    for fault in [
        Fault::Overheat,
        Fault::ServoError,
        Fault::TwinShutdown,
        Fault::TorqueLost,
        Fault::TwinsDisagree,
    ] {
        let sim = holding_at(&poses::START, Physics::default());
        sim.world().inject(fault);
        let mut arm =
            sim.clone().attach(Limits::default(), Purpose::Park, StopHandle::default()).unwrap();
        arm.park().unwrap_or_else(|error| panic!("{fault}: {error}"));
    }
}

#[test]
fn release_is_the_only_way_to_drop_a_raised_arm() {
    let sim = holding_at(&poses::START, Physics::default());
    let mut bench = Bench::attach(&sim, Limits::default());
    bench.arm.perform(tendon_motion::control::Command::Release).unwrap();
    drop(bench);
    assert!(JOINTS.iter().all(|joint| sim.world().chain.servos[joint.servos[0]].has_torque()));
    tendon_driver::release(&mut Bus::new(sim.clone())).unwrap();
    assert!(sim.world().chain.servos.iter().all(|servo| !servo.has_torque()));
}

#[test]
fn a_diagnosis_finds_what_attaching_would_refuse_and_reads_the_currents_sign() {
    let sim = holding_at(&poses::HOME, Physics::default());
    let sound = tendon_driver::diagnose(&mut Bus::new(sim.clone())).unwrap();
    assert!(sound.travel.is_ok() && sound.current_signs.unwrap() >= 2);
    assert!(sound.round_trip.unwrap().worst < Duration::from_millis(5));

    let sim = limp_arm(Physics::default());
    sim.world().place(&[0.0, -1.8, 1.55, 0.0, 0.8, 3.15]);
    let turned = tendon_driver::diagnose(&mut Bus::new(sim.clone())).unwrap();
    assert_eq!(turned.travel.unwrap_err().to_string(), refusal(&sim));
    assert_eq!(turned.current_signs.unwrap(), 0);
}

/// Something befalls the hundredth request, and lasts 41 ms.
struct Hiccup<L> {
    link: L,
    requests: usize,
    /// Whether this program stands still. If not, the replies are lost.
    is_pause: bool,
    until: Duration,
}

impl<L: Link> Link for Hiccup<L> {
    fn now(&self) -> Duration {
        self.link.now()
    }

    fn send(&mut self, bytes: &[u8]) -> Result<(), LinkLost> {
        self.requests += 1;
        if self.requests == 100 {
            self.until = self.now() + Duration::from_millis(41);
        }
        while self.is_pause && self.now() < self.until {
            self.link.receive(&mut [0; 256], self.until)?;
        }
        if self.now() < self.until { Ok(()) } else { self.link.send(bytes) }
    }

    fn receive(&mut self, buffer: &mut [u8], deadline: Duration) -> Result<usize, LinkLost> {
        self.link.receive(buffer, deadline)
    }

    fn set_baud(&mut self, baud: u32) -> Result<(), LinkLost> {
        self.link.set_baud(baud)
    }
}

#[test]
fn a_diagnosis_fails_the_host_only_for_what_would_stop_the_arm() {
    let [paused, unanswered] = [true, false].map(|is_pause| {
        let sim = holding_at(&poses::HOME, Physics::default());
        let link = Hiccup { link: sim.clone(), requests: 0, is_pause, until: Duration::ZERO };
        tendon_driver::diagnose(&mut Bus::new(link)).unwrap().round_trip
    });
    assert!(paused.unwrap().worst >= Duration::from_millis(41));
    assert!(matches!(unanswered, Err(tendon_driver::AttachError::BusyHost)));
}
