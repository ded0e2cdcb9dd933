//! Faults to inject. `docs/internals/safety-checks.md` says what should follow from each.

use std::str::FromStr;
use std::time::Duration;

use firmware_bridge::control_table::*;
use firmware_bridge::emulator::Servo;
use strum::{Display, EnumString, VariantNames};

use crate::{Physics, World};

/// Something that can go wrong. Most are named after the stop that they should cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, Display, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[allow(missing_docs)]
pub enum Fault {
    // In the policy or the operator's hands, so a supervisor stages them.
    ParseFailure,
    FailureVector,
    AbsurdAction,
    NanAction,
    StaleAction,
    PolicyTimeout,
    PolicyCrashed,
    StopKey,
    // In the camera's view.
    GripperLost,
    LookAlike,
    CameraBumped,
    CameraFrozen,
    // In the host.
    StopButton,
    LateCycles,
    ControlPanic,
    // On the wire.
    LinkLost,
    ServoSilent,
    ChainBreak,
    LostRead,
    GarbledReplies,
    NoisyLink,
    SlowLink,
    ReturnDelay,
    NoPower,
    // In the servos.
    Overheat,
    ServoError,
    TwinShutdown,
    TwinsDisagree,
    TorqueLost,
    Voltage,
    WrongModel,
    WrongBaud,
    WrongIds,
    WrongMode,
    WrongOffset,
    LeftoverProfile,
    NewServo,
    // In the links.
    Collision,
    GripperStall,
    HeavySag,
    HeavyLinks,
    HornOffsets,
}

impl Fault {
    /// Whether it happens in the arm or its camera, and so needs no help from the client.
    pub fn is_physical(self) -> bool {
        use Fault::*;
        let in_policy = [ParseFailure, FailureVector, AbsurdAction, NanAction, StaleAction];
        let in_process = [PolicyTimeout, PolicyCrashed];
        let in_host = [StopKey, StopButton, LateCycles, ControlPanic];
        !(in_policy.contains(&self) || in_process.contains(&self) || in_host.contains(&self))
    }
}

/// `NAME@WHEN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlannedFault {
    /// What goes wrong.
    pub fault: Fault,
    /// The step or second at which it does. Zero is before anything attaches.
    pub at: u32,
}

impl PlannedFault {
    /// Whether it is in the arm before anything attaches.
    pub(crate) fn is_early(&self) -> bool {
        self.at == 0 && self.fault.is_physical()
    }
}

impl FromStr for PlannedFault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, at) =
            text.split_once('@').ok_or("write it as NAME@NUMBER, such as gripper_lost@2")?;
        let fault = name
            .replace('-', "_")
            .parse()
            .map_err(|_| format!("unknown fault; choose from {}", Fault::VARIANTS.join(", ")))?;
        let at =
            at.parse().map_err(|_| "a whole number must follow the @, as in gripper_lost@2")?;
        Ok(Self { fault, at })
    }
}

impl World {
    /// Makes `fault` happen now, if it is one that the world can stage.
    pub fn inject(&mut self, fault: Fault) {
        let now = self.now();
        let (servos, wire) = (&mut self.chain.servos, &mut self.chain.faults);
        match fault {
            Fault::ParseFailure
            | Fault::FailureVector
            | Fault::AbsurdAction
            | Fault::NanAction
            | Fault::StaleAction => {}
            Fault::PolicyTimeout | Fault::PolicyCrashed | Fault::StopKey => {}
            Fault::GripperLost => self.shot.hide_gripper = true,
            Fault::LookAlike => self.shot.decoy_marker = true,
            Fault::CameraBumped => self.shot.camera_bumped = true,
            Fault::CameraFrozen => self.camera_frozen_at = Some(now),
            Fault::StopButton => self.button_pressed = true,
            Fault::LateCycles => self.stall = Duration::from_millis(100),
            Fault::ControlPanic => self.panic_pending = true,
            Fault::LinkLost => self.unplugged = true,
            Fault::ServoSilent => servos[3].mute = true,
            Fault::ChainBreak => wire.break_after = Some(3),
            Fault::LostRead => wire.garbled_reads = 2,
            // Three cycles, each with its retry.
            Fault::GarbledReplies => wire.garbled_reads = 6,
            Fault::NoisyLink => wire.damage_rate = 0.01,
            Fault::SlowLink => wire.latency = Duration::from_millis(16),
            Fault::ReturnDelay => {
                servos.iter_mut().for_each(|servo| servo.set(RETURN_DELAY_TIME, 250))
            }
            Fault::NoPower => {
                wire.break_after = Some(0);
                servos.iter_mut().for_each(|servo| servo.restart());
            }
            Fault::Overheat => servos[1].set_celsius(72.0),
            Fault::ServoError => servos[5].raise(hardware_error::OVERLOAD),
            Fault::TwinShutdown => servos[2].raise(hardware_error::OVERLOAD),
            Fault::TwinsDisagree => servos[2].set(HOMING_OFFSET, 30),
            Fault::TorqueLost => servos[6].restart(),
            Fault::Voltage => servos.iter_mut().for_each(|servo| servo.volts = 9.7),
            Fault::WrongModel => servos[5].set(MODEL_NUMBER, XL430_W250.number.into()),
            Fault::WrongBaud => servos[6].set(BAUD_RATE, 1),
            Fault::WrongIds => {
                servos.iter_mut().for_each(|servo| servo.set(ID, servo.get(ID) + 10))
            }
            Fault::WrongMode => servos[8].set(OPERATING_MODE, operating_mode::POSITION),
            Fault::WrongOffset => servos[0].set(HOMING_OFFSET, 200),
            Fault::LeftoverProfile => {
                servos.iter_mut().for_each(|servo| servo.set(PROFILE_VELOCITY, 2000))
            }
            Fault::NewServo => {
                let stiffness = servos[4].stiffness;
                servos[4] = Servo::new(XM430_W350);
                servos[4].stiffness = stiffness;
            }
            Fault::HeavyLinks => self.mechanics.physics.mass_scale = 1.2,
            Fault::HornOffsets => {
                self.mechanics.horn_offsets =
                    [2.0, 2.5, -1.5, 3.0, -2.0, 1.5, 6.0].map(f64::to_radians)
            }
            Fault::Collision => self.mechanics.blocked = [true; 6],
            Fault::GripperStall => self.mechanics.finger_stop = Some(0.022),
            Fault::HeavySag => servos.iter_mut().for_each(|servo| servo.stiffness = Physics::SOFT),
        }
    }
}
