//! Demonstrations: recorded or imported, cut into subtasks, and labelled as Emma-X's were.

#![forbid(unsafe_code)]

mod batch;
pub mod bridge;
pub mod calibration;
mod check;
pub mod demo_recorder;
mod episode;
pub mod expert;
pub mod features;
mod folder;
mod frame_order;
mod hdbscan;
mod import;
mod label;
pub mod labelling;
pub mod lerobot;
mod meaning;
pub mod narrate;
pub mod page;
pub mod pictures;
mod plot;
pub mod questions;
mod report;
pub mod runs;
pub mod scale;
pub mod segment;
mod spread;
pub mod survey;
mod track;
mod video;

pub use batch::{Fatal, Skipped, Tally, in_parallel};
pub use episode::{Episode, Note, Notes};
pub use folder::{Dataset, Stored};
pub use import::import;
pub use report::BatchReport;

/// Of a dataset's folder, and of every file in it.
pub const VERSION: u32 = 1;
/// Steps a second, as in Bridge.
pub const RATE_HZ: u32 = 5;
/// The values of a state or an action, in order.
const AXES: [&str; 7] = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"];
