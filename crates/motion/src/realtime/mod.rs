//! Running the controller against a bus, on a real-time thread or a simulated clock.

mod control_loop;
mod pilot;
mod priority;
mod stop;
mod thread;

pub use control_loop::{Channels, ControlLoop, StopButton};
pub use pilot::{Engine, HISTORY_TICKS, ParkError, Pilot, Traffic};
pub use priority::{CONTROL_PRIORITY, RealTimeRefused, lock_memory, raise_priority};
pub use stop::StopHandle;
pub use thread::{RealTimeThread, Scheduling};
