//! Reasons for a safety stop.

use strum::IntoEnumIterator;

use crate::arm::{JOINTS, SERVO_COUNT};

/// Why the arm stopped. `servo` and `joint` are indices into the profile's tables.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[serde(into = "&str")]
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
    /// Every cause, with every joint and servo.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter().flat_map(|kind| (0..).map_while(move |index| kind.numbered(index)))
    }

    /// The name in JSON output.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the loop can be told of it. It finds the others itself.
    pub fn can_be_called(self) -> bool {
        let is_of_one_part = self.numbered(1).is_some();
        !is_of_one_part && !matches!(self, Self::LateCycles | Self::ServoSilent)
    }

    /// This kind of cause for joint or servo `index`. The other kinds have only number 0.
    fn numbered(mut self, index: usize) -> Option<Self> {
        let count = match &mut self {
            Self::Collision { joint } | Self::TwinsDisagree { joint } => {
                *joint = index;
                JOINTS.len()
            }
            Self::Overheat { servo }
            | Self::ServoError { servo }
            | Self::TorqueLost { servo }
            | Self::Voltage { servo } => {
                *servo = index;
                SERVO_COUNT
            }
            _ => 1,
        };
        (index < count).then_some(self)
    }
}
