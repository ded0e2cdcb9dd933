//! Runs a vision-language-action model on a WidowX 250 S arm. The `tendon` command is the
//! supported interface; this library exists for it and for its tests.

pub mod dataset;
pub mod runner;
