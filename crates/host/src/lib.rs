//! Reads what users save, and writes files and folders without risk to what is there.
//!
//! Work goes into a hidden partial file or folder beside its destination, which takes its name
//! only once it is whole and on the disk. Each writer has a partial of its own.

#![forbid(unsafe_code)]

mod error;
mod file;
mod folder;
mod home;
mod kind;
mod partial;
mod read;

pub use error::WriteError;
pub use file::{OutputFile, PartialFile, check_writable, write};
pub use folder::OutputFolder;
pub use home::{cache_folder, config_folder, data_folder, expand_home, state_folder};
pub use kind::Kind;
pub use read::{files_in, has_extension, read_text, read_text_exactly};
