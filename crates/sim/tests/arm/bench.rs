//! A simulated arm and its handle, with shorthands for tests.

use firmware_bridge::control_table::{GOAL_POSITION, GOAL_PWM};
use tendon_driver::{Arm, ArmHandle, StopHandle};
use tendon_motion::arm::{GRIPPER, JOINTS, Joints, Purpose, poses};
use tendon_motion::control::{Chunk, Command, Finished};
use tendon_motion::kinematics::{RotationRule, ToolPose, inverse, tool_position};
use tendon_motion::safety::{Cause, Limits};
use tendon_sim::{Physics, Simulation, World};
use tendon_tabletop::Tabletop;
use tendon_types::Action;

pub fn limp_arm(physics: Physics) -> Simulation {
    Simulation::new(World::new(Tabletop::empty(), physics, 1))
}

pub fn joints_for(pose: [f64; 6]) -> Joints {
    inverse(&ToolPose::from_array(pose).isometry(), &poses::START).unwrap()
}

pub fn shift(x: f64, y: f64, z: f64, gripper: f64) -> Action {
    Action([x, y, z, 0.0, 0.0, 0.0, gripper])
}

pub fn soft() -> Physics {
    Physics { stiffness: Physics::SOFT, ..Physics::default() }
}

/// Worn gears on heavy links.
pub fn worn() -> Physics {
    Physics { mass_scale: 1.15, friction: 0.18, friction_share: 0.5, ..soft() }
}

pub struct Bench {
    pub sim: Simulation,
    pub arm: ArmHandle,
}

impl Bench {
    pub fn attach(sim: &Simulation, limits: Limits) -> Self {
        Self {
            sim: sim.clone(),
            arm: sim.clone().attach(limits, Purpose::Work, StopHandle::default()).unwrap(),
        }
    }

    /// At rest at `position`, fingers down and open.
    pub fn at(position: [f64; 3], physics: Physics, limits: Limits) -> Self {
        let mut bench = Self::attach(&limp_arm(physics), limits);
        bench
            .arm
            .travel(&joints_for([position[0], position[1], position[2], 0.0, 0.0, 0.0]))
            .unwrap();
        bench.arm.perform(Command::Grip(1.0)).unwrap();
        bench
    }

    /// Squeezing 100 g, and half a second into a sweep at full speed.
    pub fn carrying() -> Self {
        Self::carrying_with(Physics::default(), Limits::default())
    }

    pub fn carrying_with(physics: Physics, limits: Limits) -> Self {
        let mut bench = Self::at([0.28, -0.15, 0.1], physics, limits);
        bench.sim.world().mechanics.finger_stop = Some(0.022);
        bench.arm.perform(Command::Grip(0.0)).unwrap();
        bench.sim.world().mechanics.payload = 0.1;
        bench.send(&[shift(0.012, 0.04, 0.015, 0.0); 8]);
        bench.run(50);
        bench
    }

    pub fn chunk(&self, actions: &[Action]) -> Command {
        Command::Act(Chunk::new(actions, RotationRule::Add, self.arm.now()).unwrap())
    }

    pub fn send(&mut self, actions: &[Action]) {
        assert!(self.arm.try_send(self.chunk(actions)));
    }

    /// Runs `actions` to rest, and returns how each ended.
    pub fn act(&mut self, actions: &[Action]) -> Result<Vec<Finished>, Cause> {
        self.send(actions);
        let mut finished = Vec::new();
        while !self.arm.is_settled() {
            finished.extend(self.arm.next_report().finished);
        }
        self.arm.settle().map(|()| finished)
    }

    /// As the operator would.
    pub fn reset(&mut self) -> Result<(), Cause> {
        self.arm.acknowledge_stop();
        self.arm.perform(Command::Reset)
    }

    pub fn run(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.arm.next_report();
        }
    }

    /// The cause of a stop within `ticks`.
    pub fn stop_within(&mut self, ticks: usize) -> Option<Cause> {
        (0..ticks).find_map(|_| self.arm.next_report().cause)
    }

    pub fn goals(&self) -> [i32; 6] {
        JOINTS
            .each_ref()
            .map(|joint| self.sim.world().chain.servos[joint.servos[0]].get(GOAL_POSITION))
    }

    pub fn tool(&self) -> [f64; 3] {
        tool_position(&self.sim.world().mechanics.joints).into()
    }

    /// The arm stays put for two seconds with the grip kept, and only `limp` servos lack torque.
    #[track_caller]
    pub fn assert_holds(&mut self, limp: &[usize]) {
        self.arm.settle().unwrap_err();
        self.let_time_pass(1);
        let (goals, tool) = (self.goals(), self.tool());
        self.let_time_pass(2);
        assert_eq!(self.goals(), goals, "the goals moved");
        assert!(!limp.is_empty() || distance(self.tool(), tool) < 0.001, "the arm drifted");
        assert!(self.tool()[2] > 0.05, "the arm fell");
        let world = self.sim.world();
        for (index, servo) in world.chain.servos.iter().enumerate() {
            assert_eq!(servo.has_torque(), !limp.contains(&index), "torque of servo {}", index + 1);
        }
        assert_eq!(world.chain.servos[GRIPPER].get(GOAL_PWM), -350, "the grip changed");
    }

    /// Works whether or not the loop still ticks.
    fn let_time_pass(&mut self, seconds: u64) {
        let until = self.arm.now() + std::time::Duration::from_secs(seconds);
        self.run(100 * seconds as usize);
        self.sim.world().advance_to(until);
    }
}

pub fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f64>().sqrt()
}
