//! A gamepad through evdev. Its state is read afresh each time, so a lost event cannot stick.

use evdev::{AbsoluteAxisCode as Axis, Device, KeyCode};

use super::keys::Request;

/// Sticks do not return to exactly zero.
const DEAD_ZONE: f64 = 0.15;

pub struct Gamepad(Device);

impl Gamepad {
    /// The first gamepad that this user may read.
    pub fn find() -> Option<Self> {
        let is_gamepad = |device: &Device| {
            device.supported_keys().is_some_and(|keys| {
                keys.contains(KeyCode::BTN_SOUTH) && keys.contains(KeyCode::BTN_TL)
            })
        };
        evdev::enumerate().map(|(_, device)| device).find(is_gamepad).map(Self)
    }

    /// What is being asked for now. An unplugged pad asks for nothing.
    pub fn request(&self) -> Option<Request> {
        let (buttons, mut sticks) = (self.0.get_key_state().ok()?, [0.0; 4]);
        for (code, axis) in self.0.get_absinfo().ok()? {
            if let Some(index) = [Axis::ABS_X, Axis::ABS_Y, Axis::ABS_RX, Axis::ABS_RY]
                .iter()
                .position(|stick| *stick == code)
            {
                let [value, low, high] =
                    [axis.value(), axis.minimum(), axis.maximum()].map(f64::from);
                sticks[index] = (2.0 * value - low - high) / (high - low).max(1.0);
            }
        }
        interpret(sticks, |button| buttons.contains(button))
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
