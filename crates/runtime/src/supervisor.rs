//! Whatever has a say in an episode besides the policy: the operator, a plan's check, a judge.

use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use tendon_driver::ArmHandle;
use tendon_types::Action;

use crate::{Ending, Events};

/// A step's actions, before they are sent to the arm.
pub struct Proposal {
    /// In order.
    pub actions: Vec<Action>,
    /// The arm's time when the frame behind them was asked for.
    pub observed_at: Duration,
}

/// Every method has a default that changes nothing. None may block.
#[allow(unused_variables)]
pub trait Supervisor {
    /// The operator has given a task. With a plan, the policy is given its steps one at a time.
    fn begin_task(&self, task: &str, has_plan: bool) {}

    /// A step is about to take its frame.
    fn begin_step(&self, step: usize, arm: &ArmHandle, events: &Events) {}

    /// Asked once a tick until it says whether to make the move. No ends the episode.
    fn review(&self, proposal: &mut Proposal) -> Poll<bool> {
        Poll::Ready(true)
    }

    /// An ending that should come as soon as the present step is over.
    fn interruption(&self) -> Option<Ending> {
        None
    }

    /// Whether the task stands done. It ends the episode if it still does once the arm rests.
    fn is_done(&self) -> bool {
        false
    }

    /// For a task of several parts, after its episode: how many stand done, and of how many.
    fn count_parts(&self) -> Option<[usize; 2]> {
        None
    }
}

/// A robot's supervisors. They are asked in order.
#[derive(Clone, Default, derive_more::Deref, derive_more::DerefMut)]
pub struct Supervisors(pub Vec<Rc<dyn Supervisor>>);

impl Supervisors {
    /// Yes once all of them agree.
    pub fn review(&self, proposal: &mut Proposal) -> Poll<bool> {
        let mut verdicts = self.iter().map(|supervisor| supervisor.review(proposal));
        verdicts.find(|verdict| *verdict != Poll::Ready(true)).unwrap_or(Poll::Ready(true))
    }

    /// The first that any of them has.
    pub fn interruption(&self) -> Option<Ending> {
        self.iter().find_map(|supervisor| supervisor.interruption())
    }

    /// Whether any of them says so.
    pub fn is_done(&self) -> bool {
        self.iter().any(|supervisor| supervisor.is_done())
    }
}
