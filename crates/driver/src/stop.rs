//! Stops that are called from outside the loop.
//!
//! A stop is a flag and not a queued command, so nothing can hold it up. It also stands until the
//! operator asks for something new: a command that was decided on before then is discarded, however
//! long it took to reach the loop.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32};

use tendon_motion::safety::Cause;

#[derive(Default)]
struct Shared {
    /// The first cause since the loop last looked, as a [`code_of`].
    pending: AtomicU8,
    latest: AtomicU8,
    called: AtomicU32,
    acknowledged: AtomicU32,
}

/// Calls a stop from any thread.
#[derive(Clone, Default)]
pub struct StopHandle(Arc<Shared>);

/// How many stops the operator had answered when a command was sent.
#[derive(Clone, Copy)]
pub(crate) struct Consent(u32);

impl StopHandle {
    /// Stops the arm at the next tick. Of two calls before then, the first counts.
    pub fn stop(&self, cause: Cause) {
        self.0.latest.store(code_of(cause), SeqCst);
        self.0.called.fetch_add(1, SeqCst);
        self.latch(cause);
    }

    /// Latches `cause` again in a new loop. It is no new stop, so it cancels no request.
    pub fn latch(&self, cause: Cause) {
        let _ = self.0.pending.compare_exchange(0, code_of(cause), SeqCst, SeqCst);
    }

    /// The stop that has been called and not yet acted on.
    pub fn pending(&self) -> Option<Cause> {
        cause_of(self.0.pending.load(SeqCst))
    }

    /// The last stop, unless the operator has asked for something since.
    pub fn standing(&self) -> Option<Cause> {
        cause_of(self.0.latest.load(SeqCst)).filter(|_| !self.honours(self.consent()))
    }

    /// How many stops have been called.
    pub fn count(&self) -> u32 {
        self.0.called.load(SeqCst)
    }

    pub(crate) fn acknowledge(&self) {
        self.0.acknowledged.store(self.0.called.load(SeqCst), SeqCst);
    }

    pub(crate) fn consent(&self) -> Consent {
        Consent(self.0.acknowledged.load(SeqCst))
    }

    pub(crate) fn honours(&self, consent: Consent) -> bool {
        consent.0 == self.0.called.load(SeqCst)
    }

    pub(crate) fn take(&self) -> Option<Cause> {
        cause_of(self.0.pending.swap(0, SeqCst))
    }
}

/// Zero is no cause.
fn code_of(cause: Cause) -> u8 {
    Cause::all().position(|known| known == cause).unwrap_or(0) as u8 + 1
}

fn cause_of(code: u8) -> Option<Cause> {
    Cause::all().nth(usize::from(code).checked_sub(1)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_comes_through_as_itself() {
        let handle = StopHandle::default();
        let detailed = [Cause::Overheat { servo: 8 }, Cause::Collision { joint: 5 }];
        for cause in Cause::all().chain(detailed) {
            handle.stop(cause);
            handle.stop(Cause::Hangup);
            assert_eq!((handle.take(), handle.take()), (Some(cause), None));
        }
    }
}
