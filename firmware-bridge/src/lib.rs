//! Dynamixel Protocol 2.0, from both ends of the wire.
//!
//! The host side ([`bus`]) never allocates and waits only until a deadline, so a real-time loop
//! can use it. The servo side ([`emulator`]) answers the same bytes as a chain of X-series servos.
//! Protocol 1.0, bulk transfers and registered writes are not implemented.

pub mod bus;
pub mod control_table;
pub mod emulator;
pub mod link;
pub mod packet;
pub mod serial;
