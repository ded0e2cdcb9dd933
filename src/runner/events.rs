//! What a run tells whoever is watching it.

use std::time::Duration;

use image::RgbImage;
use tendon_motion::control::Report;
use tendon_motion::safety::Limit;
use tendon_policy::Reply;

use super::sight::Unseen;

/// Something that happened. Steps count from 1.
#[allow(missing_docs)]
pub enum Event<'a> {
    /// The control loop ran a tick.
    Tick(&'a Report),
    /// The gripper has been sought in a frame, which took this long on the wall's clock.
    Located { took: Duration },
    /// A frame did not show the gripper, so the arm holds.
    GripperUnseen { frames: u32, why: &'a Unseen },
    /// The policy answered about `frame`, whether or not the answer is usable.
    Answered { step: usize, frame: &'a RgbImage, gripper: [i32; 2], reply: &'a Reply },
    /// A move fell short of what was asked.
    Limited(Limit),
    /// A servo has come close to its stop for heat.
    Warm { servo: usize, celsius: u8 },
}

/// Receives events on the runner's thread. It must not block: that thread watches the policy and camera.
pub type Observer<'a> = &'a mut dyn FnMut(Event);
