//! LeRobot's dataset format. Versions 2.0, 2.1 and 3.0 are read, and 3.0 is written.

mod export;
mod import;
mod info;
mod layout;
mod source;
mod statistics;
mod table;
mod v2;
mod v3;

pub use export::export;
pub use import::import;

const CODEBASE_VERSION: &str = "v3.0";
const INFO: &str = "meta/info.json";
const TASKS: &str = "meta/tasks.parquet";
const STATE: &str = "observation.state";
const ACTION: &str = "action";
// Columns of our own, which LeRobot passes through.
const TIME: &str = "time";
const GRIPPER_PIXEL: &str = "gripper_pixel";
const SUBTASK: &str = "subtask";
const REASONING: &str = "reasoning";
const SEGMENT: &str = "segment_index";
// The same for an episode.
const SOURCE: &str = "source";
const LABELLED_BY: &str = "labelled_by";
/// In a column of our own, where an episode has no value.
const UNKNOWN: i32 = -1;

/// Whether a folder is a LeRobot dataset of any version.
pub fn is_dataset(folder: &std::path::Path) -> bool {
    folder.join(INFO).is_file()
}
