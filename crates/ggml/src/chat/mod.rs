//! Questions of text and pictures to a general model, through llama.cpp's `mtmd`.

mod model;
mod prompt;
mod session;

pub use model::{Multimodal, template_parts};
pub use prompt::Prompt;
pub use session::Session;
