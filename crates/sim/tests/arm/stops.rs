//! A stop counts whenever it comes: at every tick of every way of moving, and while attaching.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use firmware_bridge::control_table::GOAL_POSITION;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_driver::{Arm, ArmHandle, Clock, ControlLoop, StopHandle};
use tendon_motion::arm::{GRIPPER, Joints, Purpose, poses};
use tendon_motion::control::{Command, Jog};
use tendon_motion::safety::{Cause, Limits};
use tendon_sim::{Fault, Physics, Simulation};

use crate::bench::*;

/// The longest stop at the default limits.
const BRAKING_TICKS: usize = 20;

/// What the servos were told, and where the fingers were, after a tick.
struct Seen {
    goals: Vec<i32>,
    has_torque: bool,
    finger_offset: f64,
}

/// Calls a stop before the tick numbered `at`, and notes all that follows it.
struct Interrupting {
    sim: Simulation,
    control: ControlLoop<Simulation>,
    stop: StopHandle,
    cause: Cause,
    at: usize,
    ticks: usize,
    since: Rc<RefCell<Vec<Seen>>>,
}

impl Clock for Interrupting {
    fn wait(&mut self) -> bool {
        self.ticks += 1;
        // The button is pressed for a single tick.
        let is_now = self.ticks == self.at;
        self.sim.world().button_pressed = is_now && self.cause == Cause::StopButton;
        if is_now && self.cause != Cause::StopButton {
            self.stop.stop(self.cause);
        }
        self.sim.wake(&self.control);
        let had_torque = self.sim.world().chain.servos[1].has_torque();
        self.control.tick();
        let world = self.sim.world();
        let mut since = self.since.borrow_mut();
        // Once torque is off, there is nothing left to stop.
        if (is_now && had_torque) || !since.is_empty() {
            let servos = &world.chain.servos;
            since.push(Seen {
                goals: servos[..GRIPPER].iter().map(|servo| servo.get(GOAL_POSITION)).collect(),
                has_torque: servos.iter().all(|servo| servo.has_torque()),
                finger_offset: world.mechanics.finger_offset(),
            });
        }
        true
    }

    fn now(&self) -> Duration {
        self.sim.world().now()
    }
}

/// Runs `script` from `start` once for each of its ticks, with a stop in that tick. The scripts
/// ignore what they are told, as a careless caller would.
fn stop_at_every_tick(start: Joints, purpose: Purpose, script: impl Fn(&mut Bench)) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let causes = [Cause::StopKey, Cause::StopButton, Cause::Interrupt, Cause::Terminate];
    // The first tick is the one that attaching ends with.
    for at in 1.. {
        let cause = *causes.choose(&mut random).unwrap();
        let physics = Physics { mass_scale: random.random_range(0.9..1.1), ..Physics::default() };
        let (sim, stop, since) = (limp_arm(physics), StopHandle::default(), Rc::default());
        sim.world().hold_at(&start);
        let (control, channels) =
            sim.control_loop(Limits::default(), purpose, stop.clone()).unwrap();
        let engine = Interrupting {
            sim: sim.clone(),
            control,
            stop,
            cause,
            at,
            ticks: 0,
            since: Rc::clone(&since),
        };
        let mut bench = Bench { sim, arm: ArmHandle::new(Box::new(engine), channels) };
        script(&mut bench);
        if since.borrow().is_empty() {
            assert!(at > 40, "the script took only {at} ticks");
            return;
        }
        bench.run(3 * BRAKING_TICKS);
        assert!(bench.arm.latest().cause.is_some(), "{cause:?} at tick {at} did not latch");
        let since = since.borrow();
        let braked = &since[BRAKING_TICKS];
        for seen in &since[BRAKING_TICKS..] {
            assert!(seen.has_torque, "torque went off after {cause:?} at tick {at}");
            assert_eq!(seen.goals, braked.goals, "it moved after {cause:?} at tick {at}");
            let fingers = (seen.finger_offset - since[0].finger_offset).abs();
            assert!(fingers < 0.002, "the fingers went {fingers} m after {cause:?} at tick {at}");
        }
    }
}

fn near_the_table() -> Joints {
    joints_for([0.25, 0.0, 0.1, 0.0, 0.0, 0.0])
}

#[test]
fn while_parking() {
    stop_at_every_tick(poses::LIFTED, Purpose::Park, |bench| drop(bench.arm.park()));
}

#[test]
fn while_parking_a_latched_arm() {
    stop_at_every_tick(poses::LIFTED, Purpose::Park, |bench| {
        bench.sim.world().inject(Fault::Overheat);
        bench.run(5);
        let _ = bench.arm.park();
    });
}

#[test]
fn while_travelling_acting_and_gripping() {
    stop_at_every_tick(near_the_table(), Purpose::Work, |bench| {
        let _ = bench.arm.perform(Command::Grip(1.0));
        let _ = bench.arm.travel_straight(&joints_for([0.27, 0.02, 0.1, 0.0, 0.0, 0.0]));
        let _ = bench.act(&[shift(0.0, 0.04, -0.02, 1.0), shift(0.0, 0.0, 0.0, 0.3)]);
    });
}

#[test]
fn while_jogging() {
    stop_at_every_tick(near_the_table(), Purpose::Work, |bench| {
        for _ in 0..15 {
            bench.arm.try_send(Command::Jog(Jog::Tool([0.0, 0.1, 0.0, 0.0, 0.0, 0.0])));
            bench.run(4);
        }
    });
}

#[test]
fn while_easing_off_a_collision() {
    stop_at_every_tick(near_the_table(), Purpose::Work, |bench| {
        bench.send(&[shift(0.0, 0.05, 0.0, 0.4); 3]);
        bench.run(30);
        bench.sim.world().mechanics.blocked[0] = true;
        let _ = bench.arm.settle();
    });
}

#[test]
fn a_stop_before_attaching_forbids_parking_until_the_operator_asks_again() {
    let (sim, stop) = (limp_arm(Physics::default()), StopHandle::default());
    sim.world().hold_at(&poses::START);
    stop.stop(Cause::Interrupt);
    let mut arm = sim.clone().attach(Limits::default(), Purpose::Park, stop).unwrap();
    assert!(arm.park().unwrap_err().to_string().contains("interrupt"));
    assert_eq!(arm.perform(Command::Reset), Err(Cause::Interrupt));
    assert!(sim.world().mechanics.joints[1] > -0.2);
    arm.acknowledge_stop();
    arm.park().unwrap();
}

#[test]
fn the_first_cause_outlives_its_loop() {
    let (sim, stop) = (limp_arm(Physics::default()), StopHandle::default());
    stop.latch(Cause::Overheat { servo: 3 });
    let mut arm = sim.clone().attach(Limits::default(), Purpose::Park, stop).unwrap();
    assert_eq!(arm.settle(), Err(Cause::Overheat { servo: 3 }));
    arm.park().unwrap();
}
