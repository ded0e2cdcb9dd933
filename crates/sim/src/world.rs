//! Servos, links and table on one clock.

use std::time::Duration;

use firmware_bridge::control_table::*;
use firmware_bridge::emulator::{Chain, Servo};
use image::RgbImage;
use tendon_motion::arm::{BAUD, GRIPPER, JOINTS, Joints, SERVOS, ticks_of};
use tendon_tabletop::{ArmState, Shot, TABLE_HEIGHT, Tabletop};

use crate::mechanics::{Mechanics, Physics, STEP};

/// Everything that is simulated. Tests read the truth here; Tendon does not.
pub struct World {
    /// The servos and their wire.
    pub chain: Chain,
    /// The links.
    pub mechanics: Mechanics,
    /// The scene and its task.
    pub table: Tabletop,
    /// How the next frame is taken.
    pub shot: Shot,
    /// When the camera stopped making frames.
    pub camera_frozen_at: Option<Duration>,
    /// The adapter has been pulled out.
    pub unplugged: bool,
    /// The stop button's circuit is open.
    pub button_pressed: bool,
    /// The control thread wakes this late, once.
    pub stall: Duration,
    /// The control thread dies at its next use of the bus.
    pub panic_pending: bool,
    /// The base's height in the table's frame.
    base_height: f64,
    now: Duration,
    mechanics_time: Duration,
    table_time: Duration,
}

impl World {
    /// An arm limp in the sleep pose, with the settings that Interbotix's driver leaves.
    pub fn new(table: Tabletop, physics: Physics, seed: u64) -> Self {
        let servos = (0..SERVOS.len()).map(|index| used_servo(index, physics.stiffness)).collect();
        let mut world = Self {
            chain: Chain::new(servos, BAUD, seed),
            mechanics: Mechanics::new(physics),
            table,
            shot: Shot::default(),
            camera_frozen_at: None,
            unplugged: false,
            button_pressed: false,
            stall: Duration::ZERO,
            panic_pending: false,
            base_height: 0.0,
            now: Duration::ZERO,
            mechanics_time: Duration::ZERO,
            table_time: Duration::ZERO,
        };
        // Real episodes are replayed on a bare table, and theirs were often lower than this one.
        world.mechanics.table = (!world.table.objects().is_empty()).then_some(TABLE_HEIGHT);
        world.place(&world.mechanics.joints.clone());
        world
    }

    /// The same with no plate under the arm, so that the table is the base's plane, as a client on a
    /// port takes it to be.
    pub fn without_base_plate(mut self) -> Self {
        self.base_height = TABLE_HEIGHT;
        self.mechanics.table = Some(0.0);
        self
    }

    /// The simulated time.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Puts the links at `joints`, as by hand.
    pub fn place(&mut self, joints: &Joints) {
        self.mechanics.place(joints);
        self.mechanics.turn_horns(&mut self.chain.servos);
        for servo in self.chain.servos.iter_mut().filter(|servo| !servo.has_torque()) {
            servo.run(0.0);
        }
    }

    /// Leaves the arm holding `joints`, as another program would.
    pub fn hold_at(&mut self, joints: &Joints) {
        self.place(joints);
        for (joint, angle) in JOINTS.iter().zip(joints) {
            for &index in joint.servos {
                self.chain.servos[index].set(GOAL_POSITION, ticks_of(*angle).0);
                self.chain.servos[index].set(TORQUE_ENABLE, 1);
            }
        }
        self.chain.servos[GRIPPER].set(GOAL_PWM, 0);
        self.chain.servos[GRIPPER].set(TORQUE_ENABLE, 1);
    }

    /// Lets time pass for everything.
    pub fn advance_to(&mut self, time: Duration) {
        self.advance_arm_to(time);
        self.table.advance(&self.arm_state(), (self.now - self.table_time).as_secs_f64());
        self.table_time = self.now;
    }

    /// Lets time pass for the servos and links alone. It does not allocate.
    pub(crate) fn advance_arm_to(&mut self, time: Duration) {
        self.now = self.now.max(time);
        let (held_kg, held_offset) = (self.table.payload_kg(), self.table.finger_stop());
        while self.mechanics_time + STEP <= self.now {
            self.mechanics.step(&mut self.chain.servos, held_kg, held_offset);
            self.mechanics_time += STEP;
        }
    }

    /// The arm as the table sees it.
    pub fn arm_state(&self) -> ArmState {
        ArmState {
            joints: self.mechanics.joints,
            finger_offset: self.mechanics.finger_offset(),
            base_height: self.base_height,
        }
    }

    /// The camera's next picture.
    pub fn photograph(&mut self) -> RgbImage {
        self.shot.frame_number += 1;
        self.table.render(&self.arm_state(), &self.shot)
    }
}

fn used_servo(index: usize, stiffness: f64) -> Servo {
    let spec = &SERVOS[index];
    let mut servo = Servo::new(spec.model);
    servo.stiffness = stiffness;
    servo.set(ID, spec.id.into());
    servo.set(BAUD_RATE, 3);
    servo.set(RETURN_DELAY_TIME, 0);
    servo.set(VELOCITY_LIMIT, 131);
    servo.set(SECONDARY_ID, spec.shadows.map_or(255, i32::from));
    match JOINTS.iter().find(|joint| joint.servos.contains(&index)) {
        Some(joint) => {
            servo.set(DRIVE_MODE, drive_mode::TIMED_PROFILE | i32::from(spec.reversed));
            servo.set(MIN_POSITION_LIMIT, joint.travel.0.0);
            servo.set(MAX_POSITION_LIMIT, joint.travel.1.0);
            // Stale: enabling torque without writing a goal first sends the arm here.
            servo.set(GOAL_POSITION, TICKS_PER_TURN / 2);
        }
        None => servo.set(OPERATING_MODE, operating_mode::PWM),
    }
    servo
}
