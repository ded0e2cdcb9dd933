//! The device that the operator jogs with.

use crate::Robot;

/// What the operator holds and looks at.
pub trait Pendant {
    /// Called once a tick, for all that has been asked since.
    fn requests(&mut self) -> Vec<Request>;
    /// Called several times a second.
    fn show(&mut self, view: JogView);
}

impl Pendant for Box<dyn Pendant> {
    fn requests(&mut self) -> Vec<Request> {
        self.as_mut().requests()
    }

    fn show(&mut self, view: JogView) {
        self.as_mut().show(view);
    }
}

/// One key press, or one reading of a gamepad.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Request {
    /// Along x, y and z, then about them, as shares of the jogging speed.
    Tool([f64; 6]),
    /// The chosen joint, in this direction.
    Turn(f64),
    Choose(usize),
    Grip(f64),
    Stop,
    Reset,
    Slower,
    Faster,
    Mark,
    Discard,
    /// Go to the start pose.
    Start,
    Park,
    Quit,
}

/// What a pendant shows.
#[allow(missing_docs)]
pub struct JogView<'a> {
    pub robot: &'a Robot,
    /// The joint that would be turned.
    pub joint: usize,
    /// m/s.
    pub speed: f64,
    pub task: &'a str,
    pub status: &'a str,
}
