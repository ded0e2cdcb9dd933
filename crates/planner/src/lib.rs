//! Questions a general vision-language model, here or on a server, and reads its plans.

mod interface;
pub mod local;
mod server;

pub use interface::{PlannerError, VisionLanguage};
pub use local::LocalModel;
pub use server::{Server, ServerOptions};
pub use tendon_model::chat::{Answer, ChatFiles, Part};
