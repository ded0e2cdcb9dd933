//! Geometry, masses and servos, from Interbotix's URDF and motor configuration.

use firmware_bridge::control_table::{
    Model, RADIANS_PER_TICK, TICKS_PER_TURN, XL430_W250, XM430_W350,
};

/// One value for each joint, from the waist to the wrist. As angles, radians.
pub type Joints = [f64; 6];

/// The bus's bit rate.
pub const BAUD: u32 = 1_000_000;
/// From the last joint to the point between the fingertips, along x.
pub const TOOL_LENGTH: f64 = 0.093575;
/// The maker's rated payload, kg.
pub const RATED_PAYLOAD: f64 = 0.25;
/// An XM430's rotor, seen through its gears, kg·m². An estimate.
pub const ROTOR_INERTIA: f64 = 0.02;

/// A servo position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub i32);

/// The joint angle at a servo position. Drive Mode does any reversing.
pub const fn angle_of(position: Ticks) -> f64 {
    (position.0 as f64 - (TICKS_PER_TURN / 2) as f64) * RADIANS_PER_TICK
}

/// The servo position nearest to a joint angle.
pub fn ticks_of(angle: f64) -> Ticks {
    Ticks((angle / RADIANS_PER_TICK + f64::from(TICKS_PER_TURN / 2)).round() as i32)
}

/// A joint, and the body that it carries up to the next one.
#[derive(Debug)]
pub struct Joint {
    /// Interbotix's name.
    pub name: &'static str,
    /// Its place in the previous joint's frame. All frames are parallel at zero.
    pub origin: [f64; 3],
    /// It turns about x (0), y (1) or z (2).
    pub axis: usize,
    /// The lowest and highest position.
    pub travel: (Ticks, Ticks),
    /// Indices into [`SERVOS`]: the one that takes goals, then its shadow if it has one.
    pub servos: &'static [usize],
    /// kg.
    pub mass: f64,
    /// In the joint's own frame.
    pub centre_of_mass: [f64; 3],
}

impl Joint {
    /// The lowest and highest angle.
    pub const fn range(&self) -> (f64, f64) {
        (angle_of(self.travel.0), angle_of(self.travel.1))
    }

    /// How many XM430s its servos amount to. Their friction and inertia go with this.
    pub fn size(&self) -> f64 {
        self.servos.len() as f64 * self.master().model.stall_torque / XM430_W350.stall_torque
    }

    /// The servo that takes this joint's goals.
    pub const fn master(&self) -> &'static ServoSpec {
        &SERVOS[self.servos[0]]
    }
}

const FULL_TURN: (Ticks, Ticks) = (Ticks(0), Ticks(4095));

/// The six joints.
#[rustfmt::skip]
pub const JOINTS: [Joint; 6] = [
    Joint { name: "waist", origin: [0.0, 0.0, 0.072], axis: 2, travel: FULL_TURN, servos: &[0],
            mass: 0.480879, centre_of_mass: [2.23482e-5, 4.14609e-5, 0.0066287] },
    Joint { name: "shoulder", origin: [0.0, 0.0, 0.03865], axis: 1, travel: (Ticks(819), Ticks(3345)), servos: &[1, 2],
            mass: 0.430811, centre_of_mass: [0.0171605, 2.725e-7, 0.191323] },
    Joint { name: "elbow", origin: [0.04975, 0.0, 0.25], axis: 1, travel: (Ticks(648), Ticks(3094)), servos: &[3, 4],
            mass: 0.234589, centre_of_mass: [0.107963, 0.000115876, 0.0] },
    Joint { name: "forearm_roll", origin: [0.175, 0.0, 0.0], axis: 0, travel: FULL_TURN, servos: &[5],
            mass: 0.220991, centre_of_mass: [0.0374395, 0.00522252, 0.0] },
    Joint { name: "wrist_angle", origin: [0.075, 0.0, 0.0], axis: 1, travel: (Ticks(910), Ticks(3447)), servos: &[6],
            mass: 0.084957, centre_of_mass: [0.04236, -1.0663e-5, 0.010577] },
    Joint { name: "wrist_rotate", origin: [0.065, 0.0, 0.0], axis: 0, travel: FULL_TURN, servos: &[7],
            mass: 0.146916, centre_of_mass: [0.0434842785, 2.655e-7, 0.0068167903] },
];

/// What one servo on the bus must be.
#[derive(Debug)]
pub struct ServoSpec {
    /// Its bus id: one more than its index in [`SERVOS`].
    pub id: u8,
    /// Interbotix's name.
    pub name: &'static str,
    /// Its kind.
    pub model: Model,
    /// It is mounted the other way round, and its Drive Mode says so.
    pub reversed: bool,
    /// The id whose RAM writes it also obeys.
    pub shadows: Option<u8>,
}

/// How many servos are on the bus.
pub const SERVO_COUNT: usize = 9;
/// The gripper's index in [`SERVOS`].
pub const GRIPPER: usize = 8;

/// The servos, in cable order.
#[rustfmt::skip]
pub const SERVOS: [ServoSpec; SERVO_COUNT] = [
    ServoSpec { id: 1, name: "waist", model: XM430_W350, reversed: false, shadows: None },
    ServoSpec { id: 2, name: "shoulder", model: XM430_W350, reversed: false, shadows: None },
    ServoSpec { id: 3, name: "shoulder_shadow", model: XM430_W350, reversed: true, shadows: Some(2) },
    ServoSpec { id: 4, name: "elbow", model: XM430_W350, reversed: false, shadows: None },
    ServoSpec { id: 5, name: "elbow_shadow", model: XM430_W350, reversed: true, shadows: Some(4) },
    ServoSpec { id: 6, name: "forearm_roll", model: XM430_W350, reversed: false, shadows: None },
    ServoSpec { id: 7, name: "wrist_angle", model: XM430_W350, reversed: true, shadows: None },
    ServoSpec { id: 8, name: "wrist_rotate", model: XL430_W250, reversed: false, shadows: None },
    ServoSpec { id: 9, name: "gripper", model: XL430_W250, reversed: false, shadows: None },
];

impl std::fmt::Display for ServoSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "servo {} ({})", self.id, self.name)
    }
}

/// The largest difference between two sets of joint values.
pub fn largest_difference(a: &Joints, b: &Joints) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// The point `share` of the way from `from` to `to`.
pub fn between(from: &Joints, to: &Joints, share: f64) -> Joints {
    std::array::from_fn(|joint| from[joint] + (to[joint] - from[joint]) * share)
}

/// Paired servos may read this many ticks apart at attach: well over their backlash, and under half
/// the offset that users report as burning one out.
pub const TWIN_TOLERANCE: i32 = 12;
/// The same in motion. On real arms the gap changes by 5 ticks with the pose, and backlash adds 3.
pub const MOVING_TWIN_TOLERANCE: i32 = TWIN_TOLERANCE + 8;
/// The arm is stopped this many °C below a servo's own limit, at which it would go limp.
pub const HEAT_STOP_MARGIN: u8 = 10;
/// The farthest that gravity pulls a joint from its goal, in radians. With the manual's stiffness a
/// servo is near its stall torque here, which worn gears need to lift the payload at long reach.
pub const MAX_SAG: f64 = 0.25;
