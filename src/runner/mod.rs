//! The observe, think, act loop, and what surrounds it.

pub mod calibrate;
pub mod camera;
pub mod doctor;
mod ending;
pub mod episode;
pub mod episode_file;
pub mod evaluation;
pub mod events;
pub mod files;
pub mod journal;
pub mod live;
pub mod loop_bench;
pub mod maintenance;
pub mod plan;
pub mod playback;
pub mod policy_source;
pub mod replay;
pub mod rig;
mod rig_file;
pub mod scene;
pub mod sight;
pub mod sim_server;
pub mod station;
pub mod stop_report;
