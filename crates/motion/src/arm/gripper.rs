//! The gripper's crank, and Bridge's scale for its opening.

use super::{Ticks, angle_of};

const CRANK: f64 = 0.014;
const ROD: f64 = 0.024;

/// A finger's distance from the centre at opening 0.
pub const CLOSED_OFFSET: f64 = 0.010;
/// A finger's distance from the centre at opening 1.
pub const OPEN_OFFSET: f64 = 0.035;
/// Closed fingers that rest at this opening or wider have something between them. In Bridge's
/// episodes empty ones stop at 0.046 to 0.05, and the thinnest thing held leaves 0.06.
pub const HOLDING_OPENING: f64 = 0.055;
/// The most PWM ever sent. The servo can stall at this for good; above about 500 it shuts down.
pub const MAX_PWM: i32 = 350;
/// The crank's dead centre. PWM mode has no end stop, and past here the fingers would reopen.
pub const CLOSED_TICKS: Ticks = Ticks(1024);

/// A finger's distance from the centre when the horn is at `angle`.
pub fn finger_offset(angle: f64) -> f64 {
    let (sin, cos) = angle.sin_cos();
    CRANK * sin + (ROD * ROD - (CRANK * cos).powi(2)).sqrt()
}

/// The horn angle that puts a finger at `offset`.
pub fn horn_angle(offset: f64) -> f64 {
    ((offset * offset + CRANK * CRANK - ROD * ROD) / (2.0 * offset * CRANK)).clamp(-1.0, 1.0).asin()
}

/// The finger offset for an opening, where 0 is closed and 1 is open.
pub fn offset_for(opening: f64) -> f64 {
    CLOSED_OFFSET + (OPEN_OFFSET - CLOSED_OFFSET) * opening
}

/// The opening at a servo position. It is not clamped to 0..1.
pub fn opening_at(position: Ticks) -> f64 {
    (finger_offset(angle_of(position)) - CLOSED_OFFSET) / (OPEN_OFFSET - CLOSED_OFFSET)
}
