//! Questions a general vision-language model, here or on a server, and reads its plans.

mod interface;
mod line;
pub mod local;
mod plan;
pub mod questions;
mod server;
mod step;

pub use interface::{PlannerError, VisionLanguage};
pub use local::LocalModel;
pub use plan::{MAX_STEPS, Plan, PlanError, after_thoughts};
pub use server::{Server, ServerOptions};
pub use step::{Grip, Step};
pub use tendon_model::chat::{Answer, ChatFiles, Part};
