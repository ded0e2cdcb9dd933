//! Reasons for a safety stop.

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
