//! The byte stream under a bus.

use std::time::Duration;

/// The adapter is gone or no longer takes bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the serial link failed; check the USB cable")]
pub struct LinkLost;

/// A serial port, or something that behaves as one. It owns the clock, so that an emulated link
/// can run on simulated time. No method may allocate.
pub trait Link {
    /// Monotonic time.
    fn now(&self) -> Duration;
    /// Queues `bytes` for the wire without waiting.
    fn send(&mut self, bytes: &[u8]) -> Result<(), LinkLost>;
    /// Waits for bytes until `deadline`, and returns how many came: zero only once it has passed.
    fn receive(&mut self, buffer: &mut [u8], deadline: Duration) -> Result<usize, LinkLost>;
    /// Changes the bit rate.
    fn set_baud(&mut self, baud: u32) -> Result<(), LinkLost>;
}
