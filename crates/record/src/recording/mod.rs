//! A run as an MCAP file.

mod entry;
mod file;
mod foxglove;
mod reader;
mod recorder;
mod topics;
mod writer;

pub use entry::*;
pub use file::Disk;
pub use reader::{ReadError, is_recording, read};
pub use recorder::{Closed, CreateError, Recorder};

/// Goes up whenever an older Tendon would misread a newer recording.
pub const VERSION: u32 = 1;
