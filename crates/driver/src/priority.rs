//! Real-time scheduling and locked memory.

use std::ops::Range;

use rustix::io::Errno;
use rustix::mm::{MlockAllFlags, mlock, mlockall};
use thread_priority::{RealtimeThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

/// The control thread's SCHED_FIFO priority: above threaded interrupts' 50, as is usual.
pub const CONTROL_PRIORITY: u8 = 80;

/// More than all of Tendon's own code takes, or its constants. The linker keeps each together, and
/// apart from the 800 MB of CUDA's libraries.
const OWN_BYTES: usize = 32 << 20;

/// The system would not give the control thread what it needs.
#[derive(Debug, thiserror::Error)]
#[error(
    "real-time scheduling is not available ({0}), so other programs could delay the arm's control loop. Run\n  \
     printf '%s - rtprio 90\\n%s - memlock unlimited\\n' $USER $USER | sudo tee /etc/security/limits.d/tendon.conf\n\
     and log in again, or accept the risk with --allow-no-realtime"
)]
pub struct RealTimeRefused(&'static str);

/// Puts the calling thread under SCHED_FIFO.
pub fn raise_priority(priority: u8) -> Result<(), RealTimeRefused> {
    let refused = || RealTimeRefused("SCHED_FIFO was refused");
    let priority = ThreadPriority::Crossplatform(priority.try_into().map_err(|_| refused())?);
    let policy = ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    let thread = thread_priority::thread_native_id();
    thread_priority::set_thread_priority_and_policy(thread, priority, policy).map_err(|_| refused())
}

/// Keeps what this process has mapped from being paged out, and the calling thread's stack ready.
///
/// Pages are locked as they are touched, because a CUDA build maps a gigabyte that it never uses
/// here. Our own code is loaded at once, since a fault path may not have run yet.
pub fn lock_memory() -> Result<(), RealTimeRefused> {
    let refused = |_| RealTimeRefused("locking memory was refused");
    mlockall(MlockAllFlags::CURRENT | MlockAllFlags::ONFAULT).map_err(refused)?;
    std::hint::black_box(&mut [0u8; 256 * 1024]);
    lock_own_code().map_err(refused)
}

fn lock_own_code() -> Result<(), Errno> {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    static A_CONSTANT: u8 = 1;
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let landmarks = [(lock_own_code as *const ()).addr(), (&raw const A_CONSTANT).addr()];
    landmarks.into_iter().try_for_each(|landmark| {
        let range = around(landmark, start.addr()..end.addr());
        // SAFETY: the linker puts these symbols at the two ends of the program's mapped code, and
        // mlock neither reads nor writes the range on our behalf.
        unsafe { mlock(start.with_addr(range.start).cast_mut().cast(), range.len()) }
    })
}

/// The part of `program` that is near enough to one of our own symbols to be ours.
fn around(landmark: usize, program: Range<usize>) -> Range<usize> {
    let within = |address: usize| address.clamp(program.start, program.end);
    within(landmark.saturating_sub(OWN_BYTES))..within(landmark.saturating_add(OWN_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn little_of_a_huge_program_is_locked_and_all_of_a_small_one() {
        assert_eq!(around(500 << 20, 4096..900 << 20).len(), 2 * OWN_BYTES);
        assert_eq!(around(15 << 20, 4096..20 << 20), 4096..20 << 20);
        assert!(around(900 << 20, 4096..20 << 20).is_empty());
    }
}
