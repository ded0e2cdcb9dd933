//! Questions a general vision-language model, here or on a server, and reads its plans.

#![forbid(unsafe_code)]

mod form;
mod interface;
pub mod local;
mod plan;
pub mod questions;
pub mod reply;
mod server;

pub use form::Form;
pub use interface::{PlannerError, VisionLanguage};
pub use local::LocalModel;
pub use plan::{Grip, MAX_STEPS, Plan, PlanError, Step};
pub use server::{Server, ServerOptions};
pub use tendon_model::chat::{Answer, ChatFiles, Part};
