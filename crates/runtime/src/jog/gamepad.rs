//! A gamepad through evdev. Its state is read afresh each time, so a lost event cannot stick.

use evdev::{AbsoluteAxisCode as Axis, Device, KeyCode};

use crate::pendant::Request;

/// Sticks do not return to exactly zero.
const DEAD_ZONE: f64 = 0.15;
const STICKS: [Axis; 4] = [Axis::ABS_X, Axis::ABS_Y, Axis::ABS_RX, Axis::ABS_RY];

/// Its left shoulder button must be held for anything to move.
pub struct Gamepad(Device);

impl Gamepad {
    /// The first gamepad that this user may read, or why it cannot be used.
    pub fn find() -> Result<Option<Self>, &'static str> {
        let is_gamepad = |device: &Device| {
            device.supported_keys().is_some_and(|keys| {
                keys.contains(KeyCode::BTN_SOUTH) && keys.contains(KeyCode::BTN_TL)
            })
        };
        let pad = evdev::enumerate().map(|(_, device)| device).find(is_gamepad).map(Self);
        pad.iter().filter_map(Self::sticks).try_for_each(check_centred)?;
        Ok(pad)
    }

    /// What is being asked for now. An unplugged pad asks for nothing.
    pub fn request(&self) -> Option<Request> {
        let buttons = self.0.get_key_state().ok()?;
        interpret(self.sticks()?, |button| buttons.contains(button))
    }

    fn sticks(&self) -> Option<[f64; 4]> {
        let mut sticks = [0.0; 4];
        for (code, axis) in self.0.get_absinfo().ok()? {
            if let Some(index) = STICKS.iter().position(|stick| *stick == code) {
                sticks[index] = tilt(axis.value(), axis.minimum(), axis.maximum());
            }
        }
        Some(sticks)
    }
}

/// From -1 to 1.
fn tilt(value: i32, low: i32, high: i32) -> f64 {
    let [value, low, high] = [value, low, high].map(f64::from);
    (2.0 * value - low - high) / (high - low).max(1.0)
}

/// A generic driver may give triggers as stick axes, which rest at one end and would drive the arm.
fn check_centred(sticks: [f64; 4]) -> Result<(), &'static str> {
    match sticks.iter().all(|tilt| tilt.abs() <= DEAD_ZONE) {
        true => Ok(()),
        false => Err(
            "The gamepad is ignored, because an axis does not rest centred. Let go of the sticks and start again, or load the pad's own driver.",
        ),
    }
}

/// `sticks` are left x and y, then right, with right and down positive.
fn interpret(sticks: [f64; 4], is_held: impl Fn(KeyCode) -> bool) -> Option<Request> {
    let [left, forward, yaw, up] =
        sticks.map(|tilt| -(tilt - tilt.clamp(-DEAD_ZONE, DEAD_ZONE)) / (1.0 - DEAD_ZONE));
    let velocity = if is_held(KeyCode::BTN_TR) {
        [0.0, 0.0, 0.0, -left, forward, yaw]
    } else {
        [forward, left, up, 0.0, 0.0, yaw]
    };
    // Drivers disagree on which of these two is the top button, so both stop.
    if is_held(KeyCode::BTN_NORTH) || is_held(KeyCode::BTN_WEST) {
        Some(Request::Stop)
    } else if !is_held(KeyCode::BTN_TL) {
        None
    } else if is_held(KeyCode::BTN_SOUTH) || is_held(KeyCode::BTN_EAST) {
        Some(Request::Grip(f64::from(is_held(KeyCode::BTN_EAST))))
    } else {
        (velocity != [0.0; 6]).then_some(Request::Tool(velocity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pad_whose_triggers_come_as_sticks_is_refused() {
        let with_right = |value| check_centred([128, 126, value, value].map(|at| tilt(at, 0, 255)));
        assert!(with_right(131).is_ok());
        assert!(with_right(0).is_err() && with_right(255).is_err());
    }

    #[test]
    fn nothing_moves_without_the_enabling_button_and_stop_needs_none() {
        let with = |sticks, held: &[KeyCode]| interpret(sticks, |button| held.contains(&button));
        assert_eq!(with([0.0, -1.0, 0.0, 0.0], &[KeyCode::BTN_EAST]), None);
        assert_eq!(
            with([0.1, -1.0, 0.0, 1.0], &[KeyCode::BTN_TL]),
            Some(Request::Tool([1.0, 0.0, -1.0, 0.0, 0.0, 0.0]))
        );
        assert_eq!(
            with([0.0, -1.0, 0.0, 0.0], &[KeyCode::BTN_TL, KeyCode::BTN_TR]),
            Some(Request::Tool([0.0, 0.0, 0.0, 0.0, 1.0, 0.0]))
        );
        assert_eq!(with([0.1; 4], &[KeyCode::BTN_TL]), None);
        assert_eq!(with([1.0; 4], &[KeyCode::BTN_NORTH]), Some(Request::Stop));
    }
}
