//! How strong a claim a connection has to stay, when there are too many.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// For this long after an answer, a client outranks every newcomer.
const REGULARS_LEAD: Duration = Duration::from_secs(60);

/// The weakest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// When it connected, or [`REGULARS_LEAD`] after its last answer.
    Dated(Instant),
    Waiting,
}

/// A connection's place among the others.
#[derive(Clone)]
pub struct Seat(Arc<Mutex<Claim>>);

impl Seat {
    pub fn newcomer() -> Self {
        Self(Arc::new(Mutex::new(Claim::Dated(Instant::now()))))
    }

    /// Keeps the place for as long as the result is held.
    pub fn wait(&self) -> Waiting<'_> {
        *self.claim() = Claim::Waiting;
        Waiting(self)
    }

    pub fn claim(&self) -> MutexGuard<'_, Claim> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Waiting<'a>(&'a Seat);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        *self.0.claim() = Claim::Dated(Instant::now() + REGULARS_LEAD);
    }
}
