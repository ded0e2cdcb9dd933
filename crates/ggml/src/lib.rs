//! Safe wrappers over ggml and llama.cpp, and faster kernels for x86.
//!
//! ggml aborts the process on a failed assertion, such as shapes that do not fit. A program that
//! holds an arm therefore runs graphs and models only in a child process.

pub mod chat;
mod device;
mod error;
mod ffi;
pub mod gguf;
mod graph;
mod importance;
mod kernel;
mod llama;
mod log;
mod processor;
mod sequence;
pub mod stand_in;
mod storage;
mod tensor;
mod weights;

pub use device::{Device, Heartbeat};
pub use error::Error;
pub use graph::Graph;
pub use importance::Importance;
pub use llama::Llama;
pub use processor::Processor;
pub use sequence::{Profile, Sequence};
pub use storage::Storage;
pub use tensor::{Builder, Tensor};
pub use weights::Weights;
