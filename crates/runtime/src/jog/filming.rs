//! Takes frames while the operator jogs, for the recording and the live page.

use std::time::Duration;

use super::JogTask;
use crate::Robot;

/// Bridge's rate, so that a takeover can serve as a demonstration.
const FRAME_EVERY: Duration = Duration::from_millis(200);

/// It holds when the next frame is due.
#[derive(Default)]
pub struct Filming(Duration);

impl JogTask for Filming {
    fn describe(&self) -> String {
        "You have taken over. q hands back.".into()
    }

    fn follow(&mut self, robot: &mut Robot, _: bool) {
        if robot.arm.now() >= self.0
            && let Some(frame) = robot.camera.take()
        {
            self.0 = robot.arm.now() + FRAME_EVERY;
            robot.note_frame(&frame);
        }
    }
}
