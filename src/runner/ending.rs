//! The ways in which an episode ends.

use tendon_motion::safety::Cause;

/// How an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The simulator's judge says that the task is done.
    Success,
    /// The most steps allowed were taken.
    StepLimit,
    /// The arm has not gone anywhere for a while.
    NoProgress,
    /// The operator ended it.
    Key,
    /// A replay has no actions left.
    Played,
    /// A safety stop.
    Stopped(Cause),
}

impl Ending {
    /// The cause, if it is a stop.
    pub fn cause(self) -> Option<Cause> {
        if let Self::Stopped(cause) = self { Some(cause) } else { None }
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The same for a person.
    pub fn words(self) -> &'static str {
        self.describe().1
    }

    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Success => ("judge", "Success"),
            Self::StepLimit => ("step_limit", "Reached the step limit"),
            Self::NoProgress => ("no_progress", "Ended: the arm has stopped making progress"),
            Self::Key => ("key", "Ended by the operator"),
            Self::Played => ("played", "Played to the end"),
            Self::Stopped(_) => ("stop", "Stopped"),
        }
    }
}
