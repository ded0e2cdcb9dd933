//! The terminal: its keys and signals, and what is printed on it.

pub mod console;
mod jog_screen;
mod keys;
mod line;
mod operator;
mod output;
mod pendant;
mod tty;
mod watcher;

pub use operator::{Terminal, confirm, confirm_by_line};
pub use output::{Exit, Output};
