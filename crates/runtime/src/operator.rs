//! The person beside the arm.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;

use tendon_driver::StopHandle;

use crate::pendant::Pendant;
use crate::{Ending, Proposal, Supervisor};

/// Their stops, and their answers to questions. The defaults are those of nobody being there.
#[allow(unused_variables)]
pub trait Operator {
    /// Their stops go through this, from any thread.
    fn stop_handle(&self) -> &StopHandle;

    /// The arm is about to be attached, so from now on a stop must brake it and not end the program.
    fn take_over(&self) {}

    /// Whether they can be asked what to do.
    fn is_present(&self) -> bool {
        false
    }

    /// Whether to offer choices that nothing needs.
    fn wants_menu(&self) -> bool {
        self.is_present()
    }

    /// Nothing more will be asked.
    fn dismiss(&self) {}

    /// Whether they have asked for the task to end after its step.
    fn wants_to_finish(&self) -> bool {
        false
    }

    /// A new task begins, which they have not asked to end.
    fn forget_finish(&self) {}

    /// Asks `question`, and calls `meanwhile` until they choose one of `keys`. `None` if they have gone.
    fn choose(&self, question: &str, keys: &[u8], meanwhile: &mut dyn FnMut()) -> Option<u8> {
        None
    }

    /// Asks `question`, and is then called until a line has been typed. `None` if none will be.
    fn poll_line(&self, question: &str) -> Poll<Option<String>> {
        Poll::Ready(None)
    }

    /// The same for a yes or a no. An empty answer is the `usual` one.
    fn poll_yes(&self, question: &str, usual: bool) -> Poll<bool> {
        Poll::Ready(false)
    }

    /// Set while such a question is open.
    fn awaits_approval(&self) -> Arc<AtomicBool> {
        Arc::default()
    }

    /// What they jog with, for as long as it is kept.
    fn pendant(&self) -> Option<Box<dyn Pendant>> {
        None
    }

    /// Fails if their input ended at a line that could not be read whole.
    fn check_input(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// Nobody. Another thread can still stop the arm through a clone of the handle.
#[derive(Default)]
pub struct Unattended(pub StopHandle);

impl Operator for Unattended {
    fn stop_handle(&self) -> &StopHandle {
        &self.0
    }
}

/// Ends an episode when the operator asks.
pub(crate) struct FinishKey(pub Rc<dyn Operator>);

impl Supervisor for FinishKey {
    fn begin_task(&self, _: &str, _: bool) {
        self.0.forget_finish();
    }

    fn interruption(&self) -> Option<Ending> {
        self.0.wants_to_finish().then_some(Ending::Key)
    }
}

/// Asks the operator before each move.
pub(crate) struct StepApproval(pub Rc<dyn Operator>);

impl Supervisor for StepApproval {
    fn review(&self, _: &mut Proposal) -> Poll<bool> {
        self.0.poll_yes("     Make this move?", true)
    }
}
