//! Sees in the encoders that a joint has been stopped, well before its torque has built up.

use firmware_bridge::control_table::RADIANS_PER_TICK;

use crate::DT;
use crate::arm::Joints;

/// A joint's speed is taken over this many ticks, and then over this many more.
const BEFORE: usize = 3;
const AFTER: usize = 2;
/// Worn gears take this many ticks to follow a move that begins.
const LAG_TICKS: usize = 8;
/// Slower than this, in rad/s, the encoder's steps are too coarse to show an impact.
const LEAST_SPEED: f64 = 0.3;
/// A joint has stopped at this share of its speed. A free one has too much inertia to do so at once.
const STOPPED_SHARE: f64 = 0.4;
/// An impact counts only while the joint is still asked for this share of its speed.
const ASKED_SHARE: f64 = 0.7;
/// A gain in speed, rad/s, that the encoder's steps alone cannot make.
const LEAST_GAIN: f64 = 0.9 * RADIANS_PER_TICK / DT;

#[derive(Clone, Debug, Default)]
pub(super) struct Stall {
    /// Oldest first.
    angles: [Joints; BEFORE + AFTER + 1],
    /// The set-point's speeds, oldest first, for as long as a joint may trail them.
    asked: [Joints; LAG_TICKS],
    fresh_ticks: usize,
}

impl Stall {
    /// `measured` is `None` for a tick that was late or lost a reply, since goals may be lost too.
    pub fn update(&mut self, measured: Option<Joints>, asked: &Joints) {
        self.asked.rotate_left(1);
        self.asked[LAG_TICKS - 1] = *asked;
        self.fresh_ticks = if measured.is_some() { self.fresh_ticks.saturating_add(1) } else { 0 };
        self.angles.rotate_left(1);
        self.angles[BEFORE + AFTER] = measured.unwrap_or_default();
    }

    /// Whether the joint is far slower than it has been asked to be for some time.
    pub fn is_stalled(&self, joint: usize) -> bool {
        let [then, now] = [0, LAG_TICKS - 1].map(|tick| self.asked[tick][joint]);
        let asked = then.clamp(now.min(0.0), now.max(0.0));
        self.speed(joint, BEFORE - 1, BEFORE + AFTER)
            .is_some_and(|speed| speed * asked < STOPPED_SHARE * asked * asked)
    }

    /// Whether the joint is gaining speed, and still short of the `asked` one. Worn gears break loose
    /// late, and the joint then needs torque to speed up after its set-point has ceased to.
    pub fn is_catching_up(&self, joint: usize, asked: f64) -> bool {
        self.before_and_after(joint).is_some_and(|(before, after)| {
            (after - before) * asked.signum() > LEAST_GAIN
                && before * asked >= 0.0
                && after.abs() < asked.abs()
        })
    }

    /// The speed at which the joint was stopped dead a moment ago, or zero.
    pub fn impact_speed(&self, joint: usize, asked: f64) -> f64 {
        let is_impact = |&(before, after): &(f64, f64)| {
            before.abs() > LEAST_SPEED
                && after / before < STOPPED_SHARE
                && asked / before > ASKED_SHARE
        };
        self.before_and_after(joint).filter(is_impact).map_or(0.0, |(before, _)| before.abs())
    }

    fn before_and_after(&self, joint: usize) -> Option<(f64, f64)> {
        self.speed(joint, 0, BEFORE).zip(self.speed(joint, BEFORE, BEFORE + AFTER))
    }

    fn speed(&self, joint: usize, from: usize, to: usize) -> Option<f64> {
        (self.fresh_ticks >= self.angles.len()).then(|| {
            (self.angles[to][joint] - self.angles[from][joint]) / ((to - from) as f64 * DT)
        })
    }
}
