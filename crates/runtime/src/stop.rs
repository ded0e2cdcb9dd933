//! A safety stop, with what is known of its cause.

use tendon_driver::TravelError;
use tendon_motion::safety::Cause;
use tendon_policy::{PolicyError, RemoteFault};

use crate::locator::NotLocated;

/// Why the arm has to stop.
#[derive(Clone, Debug, PartialEq, derive_more::From)]
pub enum Stop {
    /// The frames do not show the gripper where it should be.
    GripperLost(NotLocated),
    /// With why the camera's frames have ended, if that is known.
    CameraFrozen(Option<String>),
    /// The policy's process or server has failed.
    #[from]
    Policy(PolicyError),
    /// A cause that needs no detail, or whose detail is in the arm's own reports.
    #[from]
    Other(Cause),
}

/// Why work with the arm did not reach its end.
#[derive(Debug, derive_more::From)]
pub enum RunError {
    /// The arm has to stop, or has stopped.
    #[from(Stop, Cause, PolicyError)]
    Stopped(Stop),
    /// The arm holds, and could go on with something else.
    #[from]
    Failed(anyhow::Error),
}

impl Stop {
    /// What the control loop latches.
    pub fn cause(&self) -> Cause {
        match self {
            Self::GripperLost(_) => Cause::GripperLost,
            Self::CameraFrozen(_) => Cause::CameraFrozen,
            Self::Policy(PolicyError::Remote { fault, .. }) => match fault {
                RemoteFault::Disconnected => Cause::PolicyDisconnected,
                RemoteFault::Silent => Cause::PolicyTimeout,
                RemoteFault::Declined => Cause::PolicyError,
                RemoteFault::Malformed => Cause::MalformedReply,
                RemoteFault::Oversized => Cause::OversizedReply,
                RemoteFault::BrokenAnswer => Cause::ParseFailure,
                RemoteFault::Absurd => Cause::AbsurdAction,
            },
            Self::Policy(_) => Cause::PolicyCrashed,
            Self::Other(cause) => *cause,
        }
    }

    /// Whether the policy must be started again before it can answer.
    pub fn needs_new_policy(&self) -> bool {
        matches!(self.cause(), Cause::PolicyCrashed | Cause::PolicyTimeout)
    }
}

impl RunError {
    /// The stop, or else the error to pass on.
    pub fn into_stop(self) -> anyhow::Result<Stop> {
        match self {
            Self::Stopped(stop) => Ok(stop),
            Self::Failed(error) => Err(error),
        }
    }
}

impl From<TravelError> for RunError {
    fn from(error: TravelError) -> Self {
        match error {
            TravelError::Stopped(cause) => cause.into(),
            TravelError::NoRoute(error) => Self::Failed(error.into()),
        }
    }
}
