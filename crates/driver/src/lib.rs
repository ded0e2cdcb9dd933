//! The only user of the servo bus: it checks and takes over an arm, runs the controller against it
//! on a real-time thread, and sets up single servos.

mod arm;
mod attach;
mod attach_error;
mod control_loop;
mod handle;
pub mod maintenance;
mod preflight;
mod priority;
mod sensors;
mod servo_bus;
mod stop;
mod stop_button;
mod thread;

pub use arm::{Arm, Port, SerialArm};
pub use attach::{could_fall, release};
pub use attach_error::{AttachError, BUSY_HOST_REMEDY, describe_missing};
pub use control_loop::{Channels, ControlLoop};
pub use handle::{ArmHandle, Clock, HISTORY_TICKS, ParkError, Traffic, TravelError};
pub use preflight::{Diagnosis, RoundTrips, diagnose};
pub use priority::{CONTROL_PRIORITY, RealTimeRefused, raise_priority};
pub use servo_bus::ServoBus;
pub use stop::StopHandle;
pub use stop_button::{ButtonWiring, StopButton};
pub use thread::Scheduling;
