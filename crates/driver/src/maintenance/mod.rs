//! Single servos: finding them, and changing their settings with a backup.

mod operations;
mod reports;
mod snapshot;
mod workbench;

pub use reports::{Changes, Registers, Scan};
pub use snapshot::{Address, Snapshot, register_named};
pub use workbench::Workbench;
