//! The ways in which an episode ends.

use serde::ser::{Serialize, SerializeMap, Serializer};
use tendon_motion::safety::Cause;

use crate::Stop;

/// How an episode ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// A judge says that the task is done.
    Success,
    /// The most steps allowed were taken.
    StepLimit,
    /// The arm has not gone anywhere for a while.
    NoProgress,
    /// The operator ended it.
    Key,
    /// The video that stood in for a camera has no frames left.
    VideoEnded,
    /// A replay has no actions left.
    Played,
    /// A step of a plan is due to be checked, and may go on afterwards.
    Paused,
    /// A step of a plan is thought to be done. After the last step, so is the plan.
    CheckPassed,
    /// A step of a plan is not done. It ends the run once no replans are left.
    CheckFailed,
    /// The planner's model failed, or wrote no usable plan.
    PlannerFailed,
    /// A dry run has shown its plan.
    PlanShown,
    /// A safety stop.
    Stopped(Stop),
}

impl Ending {
    /// The cause, if it is a stop.
    pub fn cause(&self) -> Option<Cause> {
        if let Self::Stopped(stop) = self { Some(stop.cause()) } else { None }
    }

    /// The kind of ending that it is, for `run --json`.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Success => "success",
            // Ten steps without progress are a limit on steps too.
            Self::StepLimit | Self::NoProgress => "step_limit",
            Self::Key => "quit",
            Self::Played
            | Self::Paused
            | Self::CheckPassed
            | Self::PlanShown
            | Self::VideoEnded => "finished",
            Self::CheckFailed | Self::PlannerFailed => "failed",
            Self::Stopped(_) => "stopped",
        }
    }

    /// Its name in JSON.
    pub fn name(&self) -> &'static str {
        self.describe().0
    }

    /// The same for a person.
    pub fn words(&self) -> &'static str {
        self.describe().1
    }

    fn describe(&self) -> (&'static str, &'static str) {
        match self {
            Self::Success => ("judge", "Success"),
            Self::StepLimit => ("step_limit", "Reached the step limit"),
            Self::NoProgress => ("no_progress", "Ended: the arm has stopped making progress"),
            Self::Key => ("key", "Ended by the operator"),
            Self::VideoEnded => ("video_ended", "Ended: the video has no more frames"),
            Self::Played => ("played", "Played to the end"),
            Self::Paused => ("paused", "Paused for a check"),
            Self::CheckPassed => ("check_passed", "The last step passed its check"),
            Self::CheckFailed => ("check_failed", "The last step failed its check"),
            Self::PlannerFailed => ("planner_failed", "Ended: the planner failed"),
            Self::PlanShown => ("plan_shown", "Showed the plan"),
            Self::Stopped(_) => ("stop", "Stopped"),
        }
    }
}

impl Serialize for Ending {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("outcome", self.outcome())?;
        fields.serialize_entry("ended_by", self.name())?;
        fields.serialize_entry("cause", &self.cause())?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::*;

    #[test]
    fn only_running_out_of_steps_is_the_step_limit() {
        let endings = [StepLimit, NoProgress, CheckPassed, Key, PlannerFailed, CheckFailed];
        let outcomes = ["step_limit", "step_limit", "finished", "quit", "failed", "failed"];
        assert_eq!(endings.map(|ending| ending.outcome()), outcomes);
    }
}
