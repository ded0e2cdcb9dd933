//! Reasons for a safety stop.

use crate::arm::{JOINTS, SERVO_COUNT};

/// Why the arm stopped. `servo` and `joint` are indices into the profile's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Cause {
    StopKey,
    StopButton,
    Interrupt,
    Terminate,
    Hangup,
    TerminalBlocked,
    ParseFailure,
    AbsurdAction,
    GripperLost,
    CameraFrozen,
    PolicyTimeout,
    PolicyCrashed,
    PolicyDisconnected,
    PolicyError,
    MalformedReply,
    OversizedReply,
    ControlPanic,
    LateCycles,
    LinkLost,
    ServoSilent,
    OutsideWorkspace,
    Collision { joint: usize },
    TwinsDisagree { joint: usize },
    Overheat { servo: usize },
    ServoError { servo: usize },
    TorqueLost { servo: usize },
    Voltage { servo: usize },
}

impl Cause {
    /// Those that the loop is told of. It finds the others itself.
    pub const CALLED: [Self; 19] = [
        Self::StopKey,
        Self::StopButton,
        Self::Interrupt,
        Self::Terminate,
        Self::Hangup,
        Self::TerminalBlocked,
        Self::ParseFailure,
        Self::AbsurdAction,
        Self::GripperLost,
        Self::CameraFrozen,
        Self::PolicyTimeout,
        Self::PolicyCrashed,
        Self::PolicyDisconnected,
        Self::PolicyError,
        Self::MalformedReply,
        Self::OversizedReply,
        Self::ControlPanic,
        Self::LinkLost,
        Self::OutsideWorkspace,
    ];

    /// Every cause, with every joint and servo.
    pub fn all() -> impl Iterator<Item = Self> {
        let of_joint = |joint| [Self::Collision { joint }, Self::TwinsDisagree { joint }];
        let of_servo = |servo| {
            [
                Self::Overheat { servo },
                Self::ServoError { servo },
                Self::TorqueLost { servo },
                Self::Voltage { servo },
            ]
        };
        (Self::CALLED.into_iter().chain([Self::LateCycles, Self::ServoSilent]))
            .chain((0..JOINTS.len()).flat_map(of_joint))
            .chain((0..SERVO_COUNT).flat_map(of_servo))
    }

    /// The name in JSON output.
    pub fn name(self) -> &'static str {
        match self {
            Self::StopKey => "stop_key",
            Self::StopButton => "stop_button",
            Self::Interrupt => "interrupt",
            Self::Terminate => "terminate",
            Self::Hangup => "hangup",
            Self::TerminalBlocked => "terminal_blocked",
            Self::ParseFailure => "parse_failure",
            Self::AbsurdAction => "absurd_action",
            Self::GripperLost => "gripper_lost",
            Self::CameraFrozen => "camera_frozen",
            Self::PolicyTimeout => "policy_timeout",
            Self::PolicyCrashed => "policy_crashed",
            Self::PolicyDisconnected => "policy_disconnected",
            Self::PolicyError => "policy_error",
            Self::MalformedReply => "malformed_reply",
            Self::OversizedReply => "oversized_reply",
            Self::ControlPanic => "control_panic",
            Self::LateCycles => "late_cycles",
            Self::LinkLost => "link_lost",
            Self::ServoSilent => "servo_silent",
            Self::OutsideWorkspace => "outside_workspace",
            Self::Collision { .. } => "collision",
            Self::TwinsDisagree { .. } => "twins_disagree",
            Self::Overheat { .. } => "overheat",
            Self::ServoError { .. } => "servo_error",
            Self::TorqueLost { .. } => "torque_lost",
            Self::Voltage { .. } => "voltage",
        }
    }
}
