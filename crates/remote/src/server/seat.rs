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
    pub fn wait(&self) -> impl Drop {
        *self.claim() = Claim::Waiting;
        scopeguard::guard(self, |seat| *seat.claim() = Claim::Dated(Instant::now() + REGULARS_LEAD))
    }

    pub fn claim(&self) -> MutexGuard<'_, Claim> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
