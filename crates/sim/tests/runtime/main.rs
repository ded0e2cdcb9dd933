//! The runtime on the virtual clock, with a fake policy and a scripted operator.

mod calibration;
mod chunks;
mod episodes;
mod fakes;
mod jog;
mod sessions;
