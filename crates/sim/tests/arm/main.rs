//! The control stack against the emulated arm, judged from the servos' side of the wire.

mod attach;
mod bench;
mod checker;
mod contact;
mod episodes;
mod hazards;
mod independent_client;
mod jog;
mod motion;
#[path = "../../../../tests/support/shared.rs"]
mod shared;
mod soak;
mod stops;
