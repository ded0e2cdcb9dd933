//! Runs a policy on an arm: the observe, think, act loop, and everything that surrounds it.
//!
//! A [`Robot`] is an attached arm with its camera. An [`Episode`] lets a policy drive it, and a
//! [`Session`] adds the [`Operator`] who stands beside it. Everything that happens is an
//! [`Event`], and whatever has a say in an episode is a [`Supervisor`].
//!
//! Nothing here knows whether the arm is real. `tendon-sim` has an example.

#![forbid(unsafe_code)]

pub mod arm_server;
pub mod calibrate;
pub mod camera;
pub mod doctor;
pub mod download;
mod ending;
mod episode;
pub mod episode_file;
mod event;
pub mod http;
pub mod jog;
pub mod journal;
pub mod latency;
pub mod live;
pub mod locator;
mod operator;
pub mod overlay;
pub mod park;
pub mod pendant;
pub mod plan;
pub mod planner_source;
pub mod playback;
pub mod policy_file;
mod policy_source;
pub mod progress;
pub mod replay;
pub mod rig;
mod robot;
pub mod run;
mod scheduler;
pub mod serving;
mod session;
mod stop;
mod stop_report;
mod supervisor;
mod toml_file;
pub mod typed;

pub use ending::Ending;
pub use episode::{Episode, EpisodeOptions};
pub use event::{Event, Events, Observer};
pub use operator::{Operator, Unattended};
pub use policy_source::PolicySource;
pub use rig::Rig;
pub use robot::{Hardware, Robot};
pub use session::Session;
pub use stop::{RunError, Stop};
pub use supervisor::{Proposal, Supervisor, Supervisors};
